#include "harness/catalogue/catalogue.h"

#include "harness/catalogue/changes.h"

namespace nucert::harness::catalogue {
namespace {

Description describe(const std::string& name, std::string_view ops_name, EnumSet<Op> ops,
                     Dtype dtype, const Declare& declare) {
  Description description{.ops = ops, .dtypes = {dtype}, .features = kBasicFeatures};
  if (declare) declare(description);
  description.name = name + "/" + std::string(ops_name) + "/" +
                     std::string(name_of(description.dtypes.members().front()));
  return description;
}

}  // namespace

std::vector<Fault> faults() {
  Faults all;
  for (const auto list :
       {top_p_faults, ranking_faults, softmax_faults, draw_faults, validation_faults, batch_faults,
        state_faults, loop_faults, long_row_faults, min_p_faults, logit_bias_faults, penalty_faults,
        history_faults, link_order_faults, log_probability_faults, value_faults}) {
    std::ranges::move(list(), std::back_inserter(all));
  }
  return all;
}

std::vector<Honest> honest_samplers() {
  std::vector<Honest> all = honest_methods();
  std::ranges::move(honest_engines(), std::back_inserter(all));
  return all;
}

std::vector<Entry> entries() {
  std::vector<Entry> all;
  const auto add = [&](Entry entry) {
    // A sampler that pins its dtype would otherwise appear twice.
    if (all.empty() || all.back().description != entry.description) all.push_back(std::move(entry));
  };
  for (const Fault& fault : faults()) {
    add({describe(fault.name, "all", fault.ops, Dtype::kF64, fault.declare), Level::kFaithful,
         fault.change, true, fault.diagnosis, fault.conditions});
    const EnumSet<Op> batch = fault.ops & EnumSet{Op::kBatch};
    for (const Op op : (fault.ops - batch).members()) {
      add({describe(fault.name, name_of(op), EnumSet{op} | batch, Dtype::kF32, fault.declare),
           Level::kFaithful, fault.change, true, fault.diagnosis, fault.conditions});
    }
  }
  for (const Honest& honest : honest_samplers()) {
    for (const Dtype dtype : {Dtype::kF64, Dtype::kF32}) {
      add({describe(honest.name, "all", honest.ops, dtype, honest.declare), honest.level,
           honest.change, false});
    }
  }
  return all;
}

Entry entry_named(const std::string& name) {
  for (Entry& entry : entries()) {
    if (entry.description.name == name) return std::move(entry);
  }
  throw std::invalid_argument("the catalogue has no sampler named \"" + name + "\"");
}

std::unique_ptr<Subject> make_sampler(const std::string& name) {
  const Entry entry = entry_named(name);
  return std::make_unique<PlainSampler>(entry.description, entry.change);
}

}  // namespace nucert::harness::catalogue
