// The floating-point formats of rows and of arithmetic. Values are always held as doubles.
#pragma once

#include <cstdint>

namespace nucert::harness {

enum class Dtype { kF64, kF32, kBf16, kF16 };

double roundoff(Dtype dtype);
double largest(Dtype dtype);
double smallest_normal(Dtype dtype);
double smallest_positive(Dtype dtype);

// The nearest value of the format, ties to even. Too large a value becomes infinite.
double round_to(Dtype dtype, double value);

// The value of the format that is `steps` places above (or below) one that it holds.
double step_by(Dtype dtype, double value, int steps);

// The 16-bit pattern of a value that kBf16 or kF16 holds.
std::uint16_t half_bits(Dtype dtype, double value);

}  // namespace nucert::harness
