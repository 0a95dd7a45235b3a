// A valid row in rank order, with its weights at a temperature. A "place" is an index into the
// ranking, and a nucleus of size s holds places 0 to s - 1.
#pragma once

#include <optional>
#include <vector>

#include "harness/model/case.h"
#include "reference/masses.h"

namespace nucert::harness {

using reference::Mass;

// The row must outlive this.
struct RankedRow {
  RankedRow(reference::Row row, Input row_input);

  std::size_t size() const { return ranking.size(); }
  double value(std::size_t place) const { return values[ranking[place]]; }
  // Nothing for a masked token or an ID outside the row.
  std::optional<std::size_t> place_of(Id id) const;
  // One past the last place that has this place's value.
  std::size_t tie_end(std::size_t place) const;

  reference::Row values;
  Input input;
  std::vector<Id> ranking;
  std::vector<Mass> logits;  // By place. For probabilities, their logarithms.

 private:
  std::vector<std::uint32_t> places_;
};

struct Weighed {
  Weighed(const RankedRow& row, double row_temperature, Dtype arithmetic);

  double temperature;
  std::vector<Mass> weights;  // By place. Those that underflow in the arithmetic are 0.
  std::vector<Mass> sums;     // sums[s] is the mass of a nucleus of size s.
  std::size_t first_underflow;
};

}  // namespace nucert::harness
