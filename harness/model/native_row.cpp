#include "harness/model/native_row.h"

#include <cstring>

namespace nucert::harness {

std::size_t byte_width(Dtype dtype) {
  return dtype == Dtype::kF64 ? 8 : dtype == Dtype::kF32 ? 4 : 2;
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
