// Token weights in extended precision: far finer than the rounding of any subject, and far quicker
// than the oracle. The judge measures errors with them, and generators find boundaries.
#pragma once

#include <limits>
#include <span>
#include <vector>

#include "reference/step.h"

namespace nucert::reference {

using Mass = long double;
static_assert(std::numeric_limits<Mass>::digits >= 64, "the judge needs an extended long double");

// Bounds the absolute error of a ratio of running sums. With u = 2^-64, a weight w errs by
// (4 + 2 ln(1 / w)) u, which averages under 38 u over 2^24 tokens; each sum adds 2 u.
inline constexpr Mass kMassError = 0x1p-57L;

// The weight of each ranked token relative to the first. Temperature must not be 0.
std::vector<Mass> weights(Row row, std::span<const Id> ranking, Input input, double temperature);

// The natural logarithm of a token's probability among the kept ones, which are in rank order.
Mass log_probability(Row row, std::span<const Id> kept, Input input, double temperature, Id token);

// A sum whose error does not grow with the number of terms (Kahan).
class MassSum {
 public:
  void add(Mass term) {
    const Mass corrected = term - excess_;
    const Mass next = sum_ + corrected;
    excess_ = (next - sum_) - corrected;
    sum_ = next;
  }
  Mass value() const { return sum_; }

 private:
  Mass sum_ = 0;
  Mass excess_ = 0;
};

// Element i is the sum of the first i terms, so there is one more than there are terms.
std::vector<Mass> running_sums(std::span<const Mass> terms);

}  // namespace nucert::reference
