#include "harness/catalogue/catalogue.h"

#include <algorithm>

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

bool needs_many_tokens(const Entry& entry) {
  constexpr std::string_view kNames[] = {
      "shortlist-of-1024/",
      "ids-in-16-bits/",
      "unstable-sort/",
      "tail-skipped/",
      "tail-read-past-end/",
      "masked-warp-poisons-sum/",
      "scan-carries-one-block/",
      "greedy-tie-to-lowest-lane/",
      "top-k-starved-by-block/",
      "cache-keyed-on-row-ends/",
      "draws-among-4096/",
      "eos-compared-in-16-bits/",
      "long-batch-shares-temperature/",
  };
  return std::any_of(std::begin(kNames), std::end(kNames), [&](std::string_view name) {
    return entry.description.name.starts_with(name);
  });
}

std::vector<Entry> entries() {
  std::vector<Entry> all;
  const auto add = [&](Entry entry) {
    // A sampler that pins its dtype would otherwise appear twice.
    if (all.empty() || all.back().description != entry.description) all.push_back(std::move(entry));
  };
  for (const auto& faults : {shipped_faults(), unseen_faults()}) {
    for (const Fault& fault : faults) {
      add({describe(fault.name, "all", fault.ops, Dtype::kF64, fault.declare), Level::kFaithful,
           fault.change, true, fault.diagnosis});
      const EnumSet<Op> batch = fault.ops & EnumSet{Op::kBatch};
      for (const Op op : (fault.ops - batch).members()) {
        add({describe(fault.name, name_of(op), EnumSet{op} | batch, Dtype::kF32, fault.declare),
             Level::kFaithful, fault.change, true});
      }
    }
  }
  for (const auto& samplers : {honest_samplers(), unseen_honest_samplers()}) {
    for (const Honest& honest : samplers) {
      for (const Dtype dtype : {Dtype::kF64, Dtype::kF32}) {
        add({describe(honest.name, "all", honest.ops, dtype, honest.declare), honest.level,
             honest.change, false});
      }
    }
  }
  return all;
}

}  // namespace nucert::harness::catalogue
