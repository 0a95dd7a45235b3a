#include "properties/model/subject.h"

namespace nucert::harness {

EnumSet<Op> Description::row_ops() const {
  const EnumSet<Op> generation = {Op::kGenerate, Op::kGenerateSeeded};
  return ops - EnumSet{Op::kBatch} - (inputs.has(Input::kLogits) ? EnumSet<Op>() : generation);
}

EnumSet<Op> Description::batch_ops() const {
  return ops.has(Op::kBatch) ? ops & EnumSet{Op::kNucleus, Op::kSample, Op::kSampleSeeded}
                             : EnumSet<Op>();
}

Description whole_contract(std::string name) {
  return {.name = std::move(name),
          .ops = EnumSet<Op>::all(),
          .inputs = EnumSet<Input>::all(),
          .dtypes = EnumSet<Dtype>::all(),
          .scans = EnumSet<Scan>::all(),
          .arithmetic = Dtype::kF64,
          .features = EnumSet<Feature>::all(),
          .most_vocab = std::size_t{1} << 24};
}

std::vector<Reply> ask(Subject& subject, const Trial& trial) {
  std::vector<Reply> replies;
  for (const Case& request : trial) {
    replies.push_back(subject.answer(request));
    // The rest would go to a new process, and a second hang would only double the wait.
    if (replies.back().needs_restart()) break;
  }
  return replies;
}

}  // namespace nucert::harness
