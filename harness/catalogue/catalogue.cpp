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

Entry engine_entry(const EngineVariant& engine, bool faulty, Dtype dtype) {
  const Declare declare = [&](Description& description) {
    description.features =
        EnumSet<Feature>::all() - EnumSet{Feature::kValidation, Feature::kAnyChain};
    if (engine.has_logprobs) description.logprobs = Point::kFinal;
  };
  Conditions conditions{.least_row = engine.least_row};
  if (engine.only_in_seeds) conditions.permitted_by = {Departure::kSharedGenerator};
  return {describe("engine-" + engine.name, "all", {Op::kScenario}, dtype, declare),
          Level::kFaithful,
          {},
          faulty,
          engine.diagnosis,
          conditions,
          engine};
}

// It has no seed for each request, and says so.
struct SharesItsGenerator : SlotEngine {
  double uniform(EngineSlot& /*slot*/) override {
    EngineSlot unseeded;
    return SlotEngine::uniform(unseeded);
  }
};

void add_engines(std::vector<Entry>& all) {
  for (const auto list :
       {engine_state_faults, engine_mask_faults, engine_draft_faults, blind_engine_faults}) {
    for (const EngineVariant& fault : list()) all.push_back(engine_entry(fault, true, Dtype::kF32));
  }
  all.push_back(engine_entry(with_logprobs(engine_variant<SlotEngine>("sampled-drafts")), false,
                             Dtype::kF64));
  all.push_back(engine_entry(engine_variant<SlotEngine>("greedy-drafts", Drafting::kGreedy), false,
                             Dtype::kF32));
  all.push_back(engine_entry(
      with_logprobs(engine_variant<SlotEngine>("compared-drafts", Drafting::kCompared)), false,
      Dtype::kBf16));
  all.push_back(
      engine_entry(engine_variant<SharesItsGenerator>("shared-generator"), false, Dtype::kF32));
  all.back().description.departures = {Departure::kSharedGenerator};
}

}  // namespace

std::vector<Fault> faults() {
  Faults all;
  for (const auto list :
       {top_p_faults, ranking_faults, softmax_faults, draw_faults, validation_faults, batch_faults,
        state_faults, loop_faults, long_row_faults, min_p_faults, logit_bias_faults, penalty_faults,
        history_faults, link_order_faults, log_probability_faults, value_faults, shape_faults}) {
    std::ranges::move(list(), std::back_inserter(all));
  }
  return all;
}

std::vector<Honest> honest_samplers() {
  std::vector<Honest> all = honest_methods();
  std::ranges::move(honest_engines(), std::back_inserter(all));
  all.push_back(watched_sampler());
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
  add_engines(all);
  return all;
}

Entry entry_named(const std::string& name) {
  for (Entry& entry : entries()) {
    if (entry.description.name == name) return std::move(entry);
  }
  throw std::invalid_argument("the catalogue has no sampler named \"" + name + "\"");
}

std::unique_ptr<Subject> make_sampler(const Entry& entry) {
  if (entry.engine) return engine_subject(entry.description, *entry.engine);
  return std::make_unique<PlainSampler>(entry.description, entry.change);
}

}  // namespace nucert::harness::catalogue
