// Scenarios for a server that holds the tiny model's tables. They come from the families that serve
// every engine, but a request costs far more here, so a run takes only a share of each.
#pragma once

#include <cstdint>
#include <vector>

#include "certify/server/offer.h"
#include "harness/model/property.h"

namespace nucert::harness {

// The wide table's first 1,000 tokens hold under two thirds of its nucleus.
inline constexpr std::size_t kHiddenTopKOnTables = 1000;

// Adds them to `trials`, and then more for each of `wanted` that all of those would leave short.
void add_scenarios(const Terms& terms, const Offer& offer, std::size_t context, Properties wanted,
                   Effort effort, std::uint64_t seed, std::vector<Trial>& trials);

}  // namespace nucert::harness
