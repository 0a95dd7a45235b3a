// Which properties a run's failures are charged to.
#pragma once

#include <vector>

#include "certify/run/tally.h"

namespace nucert::harness {

// A property, and the failures that it was chosen to explain.
struct Charge {
  Property property;
  std::uint64_t count = 0;                // Of failures.
  std::uint64_t cases = 0;                // That had one or more of them.
  Properties common = Properties::all();  // Those that would explain them all as well.
  std::vector<const FailureGroup*> groups;
  const Occurrence* first = nullptr;
  const Occurrence* smallest = nullptr;
};

// The most specific of them.
Property likeliest(Properties suspects);

// The fewest properties that explain every failure. The charges point into the groups.
std::vector<Charge> charges_for(const FailureGroups& groups,
                                Properties eligible = Properties::all());

}  // namespace nucert::harness
