#include <cmath>

#include "harness/generate/rows.h"
#include "reference/interval.h"

namespace nucert::harness {

// The first token weighs 1, so its probability is the midpoint when the total is 1 / midpoint.
// Each further token supplies all that is missing from that total, but for the rounding of its
// logit.
NearMidpoint make_near_midpoint(std::size_t depth, Random& random) {
  using Number = reference::Interval<900>;
  const auto rounded = [](const Number& value, mpfr_rnd_t direction) {
    return mpfr_get_d(&value.backend().data()->left, direction);
  };
  Values logits = {0, -random.uniform(0.1, 3)};
  const Number total = 1 + exp(Number(logits[1]));
  const double threshold = rounded(1 / total, MPFR_RNDD);
  Number missing = 2 / (Number(threshold) + Number(std::nextafter(threshold, 0.0))) - total;
  for (std::size_t token = 1; token <= depth; ++token) {
    logits.push_back(
        rounded(log(missing), token == depth && random.one_in(2) ? MPFR_RNDU : MPFR_RNDD));
    missing -= exp(Number(logits.back()));
  }
  return {logits, threshold};
}

}  // namespace nucert::harness
