// Samplers that the harness must reject, and samplers that it must certify.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "harness/catalogue/plain_sampler.h"
#include "harness/model/property.h"

namespace nucert::harness::catalogue {

inline constexpr EnumSet<Op> kAnyOp = kOneRowOps | kLoopOps;
inline constexpr EnumSet<Op> kTokenOps = kAnyOp - EnumSet{Op::kNucleus};
inline constexpr EnumSet<Op> kBatchedOps = kOneRowOps | EnumSet{Op::kBatch};
inline constexpr EnumSet<Op> kEveryOp = kAnyOp | kBatchedOps;

// By default a sampler declares logits in float64 or float32, an ID scan and kBasicFeatures.
// `declare` changes that description.
using Declare = std::function<void(Description&)>;

struct Fault {
  std::string name;
  // It must be caught through each of these ops alone. With kBatch, each is offered with batch.
  EnumSet<Op> ops;
  Change change;
  // Where it is clear which ID a user should see: the property that must be charged.
  std::optional<Property> diagnosis;
  Declare declare;
};

struct Honest {
  std::string name;
  EnumSet<Op> ops;
  Change change;
  Level level = Level::kFaithful;
  Declare declare;
};

// The kinds of fault that engines have shipped.
std::vector<Fault> shipped_faults();
// Other kinds, written without sight of the generators.
std::vector<Fault> unseen_faults();
std::vector<Honest> honest_samplers();
// Written without sight of the judge.
std::vector<Honest> unseen_honest_samplers();

// One way of presenting a catalogue sampler to the harness.
struct Entry {
  Description description;  // Its name is "sampler/ops/dtype".
  Level level;
  Change change;
  bool faulty;
  std::optional<Property> diagnosis;

  bool has_all_ops() const { return description.name.find("/all/") != std::string::npos; }
};

// A fault appears with all its ops in float64, and with each op alone in float32. An honest
// sampler appears with all its ops, in both.
std::vector<Entry> entries();

// Throws std::invalid_argument if no entry has this name.
Entry entry_named(const std::string& name);
std::unique_ptr<Subject> make_sampler(const std::string& name);

// Whether the fault cannot be shown on a row of 8 tokens or fewer.
bool needs_many_tokens(const Entry& entry);

}  // namespace nucert::harness::catalogue
