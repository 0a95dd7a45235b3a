// The polynomial behind the vector exponential, and the error bounds of the vector stages.
// Throughout, u is the unit roundoff of T: 2^-24 or 2^-53.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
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

// A relative error e in the exponent of a weight w is a relative error e * ln(1 / w) in w. In these
// two bounds on e, the extra 1% covers second-order terms, here and wherever they are applied to
// computed masses.
//
// The scale is log2(e) / temperature. It is rounded twice as a double, and then by a known amount
// if it is narrowed.
template <class T>
double scale_error(double temperature) {
  const double scale = std::numbers::log2e / temperature;
  return 1.01 * (std::abs(static_cast<T>(scale) - scale) / scale + 2 * kRoundoff<double>);
}

// The exponent (key - top) * scale is also rounded in the subtraction and in the product.
template <class T>
double exponent_error(double temperature) {
  return scale_error<T>(temperature) + 1.01 * 2 * kRoundoff<T>;
}

// A target that fuses multiply-add can weigh floats from an origin of 0, and take the top out as
// whole octaves. Nothing is then subtracted, and the product is not rounded. What is left is the
// error of the scale, and the rounding of a fraction of at most 1/2, by u / 4, which moves a weight
// by ln(2) times as much.
inline constexpr double kFractionError = 0.18 * kRoundoff<float>;
// With up to this many octaves, the key at which a weight is clamped is off by under 2^-3 octaves.
inline constexpr double kMostOctaves = 0x1p20;

// A clamped weight, and the true weight that it stands for, are both under this.
template <class T>
inline constexpr double kLargestClampError = sizeof(T) == sizeof(float) ? 0x1p-119 : 0x1p-999;
// The most padding that the kernels' sums over one row can weigh, in clamped tokens.
inline constexpr double kMostPadding = 0x1p14;
static_assert(Weighing<float>::kLeastExponent == -120 && Weighing<double>::kLeastExponent == -1000);

// An edited logit x that is rounded to a float is off by at most u (|x| + FLT_MIN), and one of
// weight w has |x| <= |top| + temperature * ln(1 / w). So w is off by a factor of exp(e), where e
// is this plus u ln(1 / w).
inline double rounding_at_top(double top, double temperature) {
  return kRoundoff<float> * (std::abs(top) + std::numeric_limits<float>::min()) / temperature;
}

// Beyond this, the row is sampled as doubles.
inline constexpr double kMostRoundingAtTop = 0x1p-10;
// An unclamped weight has u ln(1 / w) < 2^-17, so it is then off by under 1.01 * 2^-10 of itself.
// That is under this share of any estimate of it, even a rough one.
inline constexpr double kRoundedWeightError = 1.05 * kMostRoundingAtTop;

// The rough kernel takes 2^f to be 1 + f on [0, 1), which is between 1 and 1.06148 times too much,
// and divides by the middle of that range. The truth is then within 3.08% of the result. Its
// exponent is rounded up to four times, in numbers under 2^9, 2^10, 2^10 and 2^11: by under
// 1.2 * 2^-13 in all. Its sums have a depth of 256 in float32. Those are under 0.02% together.
inline constexpr double kWidestRoughOrigin = 512;  // Of origin * scale, for that to hold.
inline constexpr double kRoughExcess = 1.03074;
inline constexpr double kRoughError = 0.031;
// A rough selection skips a block whose top is this many halvings below the row's.
inline constexpr int kFaintOctaves = 41;
// Twice what such a token can weigh, which allows for the rounding of the test.
inline constexpr double kFaintWeight = 2.0 / (std::uint64_t{1} << kFaintOctaves);
// Beside tied leaders, a tail of over 2^-this is no trouble to the float32 stage. A lighter one is
// lost in that stage's own errors, however it is weighed.
inline constexpr int kTailOctaves = 18;

// The relative error of precise_mass is under 2^-this. In units of 2^-73:
//   - The exponent, 1. It is under 2^10, and held to 2^-103 of that. Taking away k ln(2) / 256
//     rounds two numbers under 2^-22, and the constant errs by k 2^-95, with k under 2^19.
//   - The series, 7. Its terms from x^2 on are under 2^-20, so each of four roundings costs at most
//     1. The remainder is under 2^-78. Leaving out x.high * x.low costs under 2.
//   - The table, 2. A product and a sum of that size are rounded; an entry is good to 2^-104.
//   - The sum, 1. Each step leaves under 2^-51 of it in the low part, which is a plain sum of kRun
//     such terms: kRun^2 * 2^-104.
// That is 11, and 16 are allowed.
inline constexpr int kDoubleDoubleBits = 69;
static_assert(kRun * kRun <= std::size_t{1} << (104 - 73));

// The most partial sums that a stage adds in turn, after the kernels' own sums: two in each round
// of a selection and one for each key of its last pool, or one for each block of a run and then
// each token of a block.
inline constexpr int kMostPartialSums = 400;
static_assert(kRun / kBlock + kBlock <= kMostPartialSums);

// A sum of positive terms errs by at most u times the depth of its tree. Two levels are in T (four
// vectors are added pairwise), the rest in double: a run, its lanes, and then the runs in turn.
template <class T>
constexpr double summation_error(std::size_t tokens) {
  const std::size_t depth = kRun / 4 + 16 + tokens / kRun + kMostPartialSums;
  return 2.01 * kRoundoff<T> + static_cast<double>(depth) * kRoundoff<double>;
}

// The relative error of a sum of unclamped weights, however light they are: ln(1 / w) is at most
// ln(2) times the clamp's exponent.
template <class T>
constexpr double mass_error(double error_of_exponent, std::size_t tokens) {
  return 1.01 * Exp2<T>::kError + summation_error<T>(tokens) +
         error_of_exponent * std::numbers::ln2 * -Weighing<T>::kLeastExponent;
}

// In float64 that is under 2^-this, even for the longest row.
inline constexpr int kFloat64MassBits = 39;
static_assert(mass_error<double>(4.04 * kRoundoff<double>, std::size_t{1} << 24) <
              1.0 / (std::uint64_t{1} << kFloat64MassBits));

}  // namespace nucert::detail
