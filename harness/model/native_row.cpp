#include "harness/model/native_row.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace nucert::harness {

std::size_t byte_width(Dtype dtype) {
  return dtype == Dtype::kF64 ? 8 : dtype == Dtype::kF32 ? 4 : 2;
}

double from_bits(Dtype dtype, std::uint64_t bits) {
  if (dtype == Dtype::kF64) return std::bit_cast<double>(bits);
  if (dtype != Dtype::kF16)
    return std::bit_cast<float>(
        static_cast<std::uint32_t>(dtype == Dtype::kBf16 ? bits << 16 : bits));
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<double>(bits & 1023);
  const double magnitude =
      exponent == 31 ? (fraction == 0 ? INFINITY : NAN)
                     : std::ldexp(fraction + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
  return bits >> 15 != 0 ? -magnitude : magnitude;
}

void write_native(std::span<const double> values, Dtype dtype, std::byte* out) {
  const auto put = [&](auto element) {
    std::memcpy(out, &element, sizeof element);
    out += sizeof element;
  };
  for (const double value : values) {
    if (dtype == Dtype::kF64) {
      put(value);
    } else if (dtype == Dtype::kF32) {
      put(static_cast<float>(value));
    } else {
      put(half_bits(dtype, value));
    }
  }
}

}  // namespace nucert::harness
