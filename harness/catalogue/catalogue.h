// Samplers that the harness must reject, and samplers that it must certify.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "harness/catalogue/plain_sampler.h"
#include "harness/catalogue/slot_engine.h"
#include "harness/model/property.h"

namespace nucert::harness::catalogue {

inline constexpr EnumSet<Op> kAnyOp = kOneRowOps | kLoopOps;
inline constexpr EnumSet<Op> kTokenOps = kAnyOp - EnumSet{Op::kNucleus};
// For errors too small to show in frequencies.
inline constexpr EnumSet<Op> kUnseededOps = kAnyOp - kSeededOps;
inline constexpr EnumSet<Op> kBatchedOps = kOneRowOps | EnumSet{Op::kBatch};
inline constexpr EnumSet<Op> kEveryOp = kAnyOp | kBatchedOps;

// By default a sampler declares logits in float64 or float32, an ID scan and kBasicFeatures.
// `declare` changes that description.
using Declare = std::function<void(Description&)>;

// What it takes for a fault to show. These are facts about the fault, and not about the harness.
struct Conditions {
  std::size_t least_row = 1;  // No shorter row shows it.
  Departures permitted_by;    // Under any of these, it is no fault.
  // Rounding could explain every wrong answer. The run need not reject it, but must not report its
  // property as passed.
  bool within_rounding = false;
  // It also breaks a property that may fail first, so only a whole run is sure to charge its own.
  bool needs_whole_run = false;
};

struct Fault {
  std::string name;
  // It must be caught through each of these ops alone. With kBatch, each is offered with batch.
  EnumSet<Op> ops;
  Change change;
  // Where it is clear which ID a user should see: the property that must be charged.
  std::optional<Property> diagnosis;
  Declare declare;
  Conditions conditions;
};

struct Honest {
  std::string name;
  EnumSet<Op> ops;
  Change change;
  Level level = Level::kFaithful;
  Declare declare;
};

std::vector<Fault> faults();
std::vector<Honest> honest_samplers();

// One way of presenting a catalogue sampler to the harness.
struct Entry {
  Description description;  // Its name is "sampler/ops/dtype".
  Level level;
  Change change;
  bool faulty;
  std::optional<Property> diagnosis;
  Conditions conditions;
  std::optional<EngineVariant> engine;  // In place of the change to a plain sampler.

  bool has_all_ops() const { return description.name.find("/all/") != std::string::npos; }
};

// A fault appears with all its ops in float64, and with each op alone in float32. An honest
// sampler appears with all its ops, in both. A sampler that declares a dtype keeps it. The names of
// engines start with "engine-".
std::vector<Entry> entries();

// Throws std::invalid_argument if no entry has this name.
Entry entry_named(const std::string& name);
std::unique_ptr<Subject> make_sampler(const Entry& entry);

}  // namespace nucert::harness::catalogue
