#include "harness/model/dtype.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <limits>

namespace nucert::harness {
namespace {

struct Format {
  int digits;
  int most_exponent;
  int least_exponent() const { return 1 - most_exponent; }
  // The exponent of the last place of a finite value.
  int last_place(double value) const {
    return std::max(std::ilogb(value), least_exponent()) + 1 - digits;
  }
};

Format format_of(Dtype dtype) {
  constexpr std::array<Format, 4> kFormats = {{{53, 1023}, {24, 127}, {8, 127}, {11, 15}}};
  return kFormats[static_cast<std::size_t>(dtype)];
}

}  // namespace

double roundoff(Dtype dtype) { return std::ldexp(1.0, -format_of(dtype).digits); }
double largest(Dtype dtype) {
  return std::ldexp(2 - 2 * roundoff(dtype), format_of(dtype).most_exponent);
}
double smallest_normal(Dtype dtype) { return std::ldexp(1.0, format_of(dtype).least_exponent()); }
double smallest_positive(Dtype dtype) { return smallest_normal(dtype) * (2 * roundoff(dtype)); }

double round_to(Dtype dtype, double value) {
  if (dtype == Dtype::kF64 || !std::isfinite(value)) return value;
  if (dtype == Dtype::kF32 && std::abs(value) <= std::numeric_limits<float>::max())
    return static_cast<float>(value);
  const int place = format_of(dtype).last_place(value);
  const double rounded = std::ldexp(std::nearbyint(std::ldexp(value, -place)), place);
  // Every format holds the first bound, which is quicker to test.
  if (std::abs(rounded) <= 65504 || std::abs(rounded) <= largest(dtype)) return rounded;
  return std::copysign(std::numeric_limits<double>::infinity(), value);
}

double step_by(Dtype dtype, double value, int steps) {
  const double towards = std::copysign(std::numeric_limits<double>::infinity(), steps);
  for (int step = 0; step < std::abs(steps) && std::isfinite(value); ++step) {
    // Just past the value, the last place is that of the gap on this side.
    const double beside = std::nextafter(value, towards);
    if (!std::isfinite(beside)) return beside;
    value = round_to(
        dtype, value + std::ldexp(steps > 0 ? 1.0 : -1.0, format_of(dtype).last_place(beside)));
  }
  return value;
}

std::uint16_t half_bits(Dtype dtype, double value) {
  if (dtype == Dtype::kBf16)
    return static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(static_cast<float>(value)) >>
                                      16);
  const Format format = format_of(dtype);
  const int mantissa_bits = format.digits - 1;
  const int infinity = (2 * format.most_exponent + 1) << mantissa_bits;
  int magnitude = std::isnan(value) ? infinity | 1 << (mantissa_bits - 1) : infinity;
  if (std::isfinite(value)) {
    const int place = format.last_place(value);
    // A normal number's leading bit carries into the exponent field.
    magnitude = ((place + mantissa_bits - format.least_exponent()) << mantissa_bits) +
                static_cast<int>(std::ldexp(std::abs(value), -place));
  }
  return static_cast<std::uint16_t>((std::signbit(value) ? 0x8000 : 0) | magnitude);
}

}  // namespace nucert::harness
