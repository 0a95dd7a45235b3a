// A row as the reference ranks and weighs it, for the statements to compare an answer with.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "nucert/properties.h"
#include "reference/exact.h"

namespace nucert::property {

// Comparing values would miss a -0.0 that became 0.0.
inline bool same_bits(std::span<const double> left, std::span<const double> right) {
  return std::ranges::equal(std::as_bytes(left), std::as_bytes(right));
}

class Ranked {
 public:
  // The logits must outlive this.
  Ranked(const Logits& logits, double tolerance)
      : logits_(logits), tolerance_(tolerance), exact_(logits, {}) {}

  const std::vector<Id>& ids() const { return exact_.ranking(); }
  double mass_of_first(std::size_t count) { return exact_.rank_cumulative(count - 1); }

  // Good to a few roundings of a double, which is enough to compare with a tolerance.
  double probability(Id id) {
    return mass_of_first(1) * std::exp(logits_.at(id) - logits_[ids().front()]);
  }
  // Whether two tokens are equal, or so near that rounding may rank them either way.
  bool alike(Id one, Id other) {
    return logits_.at(one) == logits_.at(other) ||
           (tolerance_ > 0 && std::abs(probability(one) - probability(other)) <= tolerance_);
  }

 private:
  const Logits& logits_;
  double tolerance_;
  reference::ExactStep exact_;
};

}  // namespace nucert::property
