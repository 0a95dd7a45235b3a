// A row as the bytes of its dtype, for subjects that are called directly.
#pragma once

#include <cstddef>
#include <span>

#include "harness/model/dtype.h"

namespace nucert::harness {

std::size_t byte_width(Dtype dtype);

// The value whose pattern is in the low byte_width(dtype) bytes.
double from_bits(Dtype dtype, std::uint64_t bits);

// Writes values.size() * byte_width(dtype) bytes. The dtype must hold each value exactly.
void write_native(std::span<const double> values, Dtype dtype, std::byte* out);

}  // namespace nucert::harness
