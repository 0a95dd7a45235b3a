// A crossing, with whatever the search for it made that can spare a later pass over the row.
#pragma once

#include <variant>

#include "src/candidates.h"
#include "src/kept_set.h"
#include "src/run_tally.h"

namespace nucert::detail {

// Float candidates may be tallied in either precision.
using AnyTally = std::variant<std::monostate, RunTally<float>*, RunTally<double>*>;

inline bool covers(const AnyTally& tally, double key) {
  if (auto* const* floats = std::get_if<RunTally<float>*>(&tally)) return (*floats)->covers(key);
  auto* const* doubles = std::get_if<RunTally<double>*>(&tally);
  return doubles != nullptr && (*doubles)->covers(key);
}

template <class T>
struct Finding {
  Crossing crossing;
  // Every candidate from some key upwards. The crossing may or may not be among them.
  const Sublist<T>* head = nullptr;
  // A tally of the candidates, whose bracket may or may not hold the crossing.
  AnyTally tally;
};

}  // namespace nucert::detail
