// An edit gives a double, but a row of floats is quicker to sample as floats. So edited logits are
// rounded to floats, each stage allows for that, and the few rows on which it could change the
// answer are sampled again as doubles.
#pragma once

#include <cstddef>
#include <exception>
#include <span>

namespace nucert::detail {

// The edited logits that a float cannot hold, and the finite floats that stand for them.
struct RoundedEdits {
  std::span<const float> keys;
  std::span<const double> exact;
};

// Thrown when the rounding might matter. It never leaves the sampler.
struct NeedsDoubles : std::exception {};

}  // namespace nucert::detail
