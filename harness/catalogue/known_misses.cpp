#include "harness/catalogue/known_misses.h"

namespace nucert::harness::catalogue {

std::vector<KnownMiss> known_misses() {
  using enum Shortfall;
  return {
      {"uniform-of-11-bits/"},
      {"batch-seeds-by-position-past-8/all/f64 under unstable-ties"},
      // It is charged to call-independence.
      {"cut-skipped-one-call-in-50/", kMisnamed},
      {"not-found-throws-below-1/", kLarge},
      {"gumbel-noise-of-8-bits/", kLarge},
  };
}

}  // namespace nucert::harness::catalogue
