// The rows that are forced on a server. A token costs a forward pass there, so the usual families,
// which ask for millions, would take days. These ask for the fewest tokens with which the judge
// would see a fault, and there are just enough of them for each property's count.
#pragma once

#include <cstdint>
#include <vector>

#include "certify/server/offer.h"
#include "harness/model/property.h"

namespace nucert::harness {

struct ForcedTrials {
  std::vector<Trial> trials;
  std::size_t hidden_top_k = 0;  // The largest that one of them is sure to show.
};

// Where the server holds tables, the loops are left to its scenarios.
ForcedTrials forced_trials(Terms terms, const Offer& offer, Properties unreachable, Effort effort,
                           std::uint64_t seed);

}  // namespace nucert::harness
