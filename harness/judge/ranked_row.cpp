#include "harness/judge/ranked_row.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace nucert::harness {

constexpr std::uint32_t kMasked = ~std::uint32_t{0};

RankedRow::RankedRow(reference::Row row, Input row_input)
    : values(row),
      input(row_input),
      ranking(reference::rank(row, row_input)),
      places_(row.size(), kMasked) {
  logits.reserve(size());
  for (std::size_t place = 0; place < size(); ++place) {
    places_[ranking[place]] = static_cast<std::uint32_t>(place);
    if (place > 0 && value(place) == value(place - 1)) {
      logits.push_back(logits.back());
    } else {
      logits.push_back(input == Input::kLogits ? value(place) : std::log(Mass{value(place)}));
    }
  }
}

std::optional<std::size_t> RankedRow::place_of(Id id) const {
  if (id < 0 || id >= static_cast<Id>(places_.size()) || places_[id] == kMasked)
    return std::nullopt;
  return places_[id];
}

std::size_t RankedRow::tie_end(std::size_t place) const {
  const auto end = std::partition_point(ranking.begin(), ranking.end(),
                                        [&](Id id) { return values[id] >= value(place); });
  return static_cast<std::size_t>(end - ranking.begin());
}

Weighed::Weighed(const RankedRow& row, double row_temperature, Dtype arithmetic)
    : temperature(row_temperature),
      weights(reference::weights(row.values, row.ranking, row.input, row_temperature)) {
  // A subnormal probability may be flushed to zero. The factor 2 allows for rounding near the edge.
  const Mass least = 2 * Mass{smallest_normal(arithmetic)} *
                     std::accumulate(weights.begin(), weights.end(), Mass{0});
  const auto underflow = std::partition_point(weights.begin(), weights.end(),
                                              [&](Mass weight) { return weight >= least; });
  std::fill(underflow, weights.end(), 0);
  first_underflow = static_cast<std::size_t>(underflow - weights.begin());
  sums = reference::running_sums(weights);
}

}  // namespace nucert::harness
