// For tests and fuzzers: run the kernels of any target that this CPU has.
#pragma once

#include <cstdint>
#include <vector>

namespace nucert::detail {

struct VectorTarget {
  std::int64_t id;
  const char* name;
};

// Best first, and none better than NUCERT_VECTOR_TARGET. Throws InvalidInput if that names none.
std::vector<VectorTarget> vector_targets();

// For the whole process. No other thread may be sampling.
void use_vector_target(VectorTarget target);

}  // namespace nucert::detail
