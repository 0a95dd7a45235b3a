// exp((key - top) / temperature) on big integers, with a proven error bound.
// Boost's own exp has none, so this is a table lookup and a series with a bounded remainder.
#pragma once

#include <array>
#include <cstddef>

#include <boost/multiprecision/cpp_int.hpp>

#include "src/kernels.h"

namespace nucert::detail {

// Holds 512 bits in place, so the first precision allocates nothing for each token.
using BigInt = boost::multiprecision::number<boost::multiprecision::cpp_int_backend<512>,
                                             boost::multiprecision::et_off>;

// The fraction bits of each attempt. The last settles anything 2^-2000 from its midpoint.
inline constexpr std::array<int, 5> kPrecisions = {126, 254, 510, 1022, 2110};

// What one weight costs at each precision, in the units of a work limit. These are measured ratios.
inline constexpr std::array<std::uint64_t, kPrecisions.size()> kWorkOfOneWeight = {1, 3, 10, 45,
                                                                                   300};

// Each entry is good to 2^-104.
const PowersOfTwo& powers_of_two();

// value * 2^shift, truncated towards zero.
BigInt scaled(double value, int shift);

class BigExp {
 public:
  // A weight errs by at most one unit plus 2^(kLostBits - precision) of itself. In units of
  // 2^-precision, where every truncation costs 1:
  //   - The exponent, 3: two truncated products. log2(e) / temperature has 32 spare bits.
  //   - The series, 5: a coefficient, a product and the remainder. Later terms shrink by 2^-24.
  //   - Three table steps, 6: an entry and a product each. Entries are built with 32 spare bits.
  // That is 14 units of a result that is at least 1/2, so under 2^5 units relative.
  static constexpr int kLostBits = 5;

  // Weights are in units of 2^-unit_bits.
  BigExp(std::size_t precision_index, double top, double temperature, int unit_bits);

  BigInt weight(double key) const;

 private:
  struct Tables;
  static const Tables& tables_for(std::size_t precision_index);
  BigInt exponent_of(double difference, int doublings) const;

  const Tables& tables_;
  double top_;
  int unit_bits_;
  BigInt rate_;  // log2(e) / temperature = rate_ * 2^rate_shift_
  int rate_shift_ = 0;
};

}  // namespace nucert::detail
