#include "harness/model/subject.h"

namespace nucert::harness {

EnumSet<Op> Description::row_ops() const {
  return ops & (inputs.has(Input::kLogits) ? kOneRowOps | kLoopOps : kOneRowOps);
}

EnumSet<Op> Description::batch_ops() const {
  return ops.has(Op::kBatch) ? ops & kOneRowOps : EnumSet<Op>();
}

std::optional<std::string> Description::flaw() const {
  if (least_vocab < 1 || most_vocab < least_vocab || most_vocab > kMostTokens)
    return "vocab must be [smallest, largest], from 1 to 2^24";
  if (!(max_logit > 0)) return "max_logit must be above 0";
  if (!row_ops().empty()) return std::nullopt;
  return ops.has_any(kLoopOps) ? "generation takes only logits as input"
                               : "ops must hold nucleus, sample, generate or a seeded form";
}

Description whole_contract(std::string name) {
  return {.name = std::move(name),
          .ops = EnumSet<Op>::all(),
          .inputs = EnumSet<Input>::all(),
          .dtypes = EnumSet<Dtype>::all(),
          .scans = EnumSet<Scan>::all(),
          .arithmetic = Dtype::kF64,
          .features = EnumSet<Feature>::all(),
          .most_vocab = kMostTokens};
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
