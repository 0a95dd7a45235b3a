// The table of ops. docs/protocol.md says what each one asks.
#pragma once

#include <array>
#include <string_view>

#include "harness/model/enum_set.h"

namespace nucert::harness {

enum class Op { kNucleus, kSample, kSampleSeeded, kGenerate, kGenerateSeeded, kBatch, kScenario };

// What a case holds. It is read, written, fitted, judged, shrunk and answered by a switch on this
// with no default, so the compiler finds each place that a new one needs.
enum class Body { kRow, kLoop, kBatch, kScenario };

// Where a case's own random numbers come from.
enum class Chance { kNone, kDraws, kSeed };

struct OpRule {
  std::string_view name;
  Body body;
  Chance chance = Chance::kNone;
};

// In the order of Op.
inline constexpr std::array kOpRules = {OpRule{"nucleus", Body::kRow},
                                        OpRule{"sample", Body::kRow, Chance::kDraws},
                                        OpRule{"sample_seeded", Body::kRow, Chance::kSeed},
                                        OpRule{"generate", Body::kLoop, Chance::kDraws},
                                        OpRule{"generate_seeded", Body::kLoop, Chance::kSeed},
                                        OpRule{"batch", Body::kBatch},
                                        OpRule{"scenario", Body::kScenario}};

constexpr Body body_of(Op op) { return kOpRules[static_cast<std::size_t>(op)].body; }

template <class Value>
constexpr EnumSet<Op> ops_with(Value OpRule::*column, Value value) {
  EnumSet<Op> ops;
  for (std::size_t op = 0; op < kOpRules.size(); ++op)
    ops.add_if(static_cast<Op>(op), kOpRules[op].*column == value);
  return ops;
}

inline constexpr EnumSet<Op> kDrawOps = ops_with(&OpRule::chance, Chance::kDraws);
inline constexpr EnumSet<Op> kSeededOps = ops_with(&OpRule::chance, Chance::kSeed);
inline constexpr EnumSet<Op> kLoopOps = ops_with(&OpRule::body, Body::kLoop);
// A batch may hold these.
inline constexpr EnumSet<Op> kOneRowOps = ops_with(&OpRule::body, Body::kRow);
// Those of a sampler's contract, whose cases spell out each step. Only those steps are charted,
// probed and measured on real rows, so any other op is left out of that until it asks.
inline constexpr EnumSet<Op> kSamplerOps = kOneRowOps | kLoopOps | EnumSet{Op::kBatch};

}  // namespace nucert::harness
