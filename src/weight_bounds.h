// The polynomial behind the vector exponential, and the error bounds of the vector stages.
// Throughout, u is the unit roundoff of T: 2^-24 or 2^-53.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <limits>
#include <numbers>

#include "src/kernels.h"

namespace nucert::detail {

template <class T>
inline constexpr double kRoundoff = std::numeric_limits<T>::epsilon() / 2;

// Coefficients of 2^f on |f| <= 1/2, constant term first, and the relative error of evaluating
// them by Horner's rule with or without fused multiply-add.
//
// Rounding: the last addition errs by u. The product before it is at most 0.42 of the result and
// carries its own u plus the inner polynomial's error, which by the same argument (with ratios
// 0.19, 0.12, ...) is under 1.5 u. Together: u + 0.42 * 2.5 u < 2.1 u.
template <class T>
struct Exp2;

template <>
struct Exp2<float> {
  // Minimax in relative error; as rounded here it errs by 1.82 u. With rounding: 3.92 u.
  static constexpr std::array<float, 6> kCoefficients = {
      1.0F, 0x1.62e42ap-1F, 0x1.ebf9bcp-3F, 0x1.c6b752p-5F, 0x1.3cea88p-7F, 0x1.5bba14p-10F};
  static constexpr double kError = 4 * kRoundoff<float>;
};

template <>
struct Exp2<double> {
  // Taylor. The remainder is under (ln 2 / 2)^12 / 12! * sqrt(2) = 80 u, and the coefficients'
  // own errors (3 k u in the kth) add under 3 u. With rounding: 86 u.
  static constexpr std::array<double, 12> kCoefficients = [] {
    std::array<double, 12> terms{1};
    for (std::size_t k = 1; k < terms.size(); ++k) {
      terms[k] = terms[k - 1] * std::numbers::ln2 / static_cast<double>(k);
    }
    return terms;
  }();
  static constexpr double kError = 86 * kRoundoff<double>;
};

// The exponent (key - top) * scale is rounded in the subtraction, in the product and in scale
// itself, which is log2(e) / temperature: twice as a double, and then by a known amount if it is
// narrowed. A relative error e in the exponent of a weight w is a relative error e * ln(1 / w) in
// w. The extra 1% covers second-order terms here and wherever this bound is applied to computed
// masses.
template <class T>
double exponent_error(double temperature) {
  const double scale = std::numbers::log2e / temperature;
  const double narrowing = std::abs(static_cast<T>(scale) - scale) / scale;
  return 1.01 * (2 * kRoundoff<T> + narrowing + 2 * kRoundoff<double>);
}

// A sum of positive terms errs by at most u times the depth of its tree. Two levels are in T (four
// vectors are added pairwise), the rest in double: a run, its lanes, and then the runs in turn.
// The stages then add partial sums: over at most 200 rounds of selection, or 200 blocks and tokens.
template <class T>
constexpr double summation_error(std::size_t tokens) {
  const std::size_t depth = kRun / 4 + 16 + tokens / kRun + 400;
  return 2.01 * kRoundoff<T> + static_cast<double>(depth) * kRoundoff<double>;
}

}  // namespace nucert::detail
