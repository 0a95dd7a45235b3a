// Min-p keeps a token if its probability divided by the largest, rounded once, is at least min_p.
// The ratio rises with the key, so the cut is a least key, and no token need be weighed.
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <limits>

#include "src/float_environment.h"
#include "src/links/link.h"
#include "src/stages.h"
#include "src/validate.h"

namespace nucert::detail {
namespace {
namespace min_p {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

void validate(const Chain& chain) {
  require(chain.min_p >= 0 && chain.min_p <= 1, "min_p", "at least 0 and at most 1", chain.min_p);
}

bool is_on(const Chain& chain) { return chain.min_p > 0; }

// The least finite T that is at least the value, which is no more than some finite T.
template <class T>
T rounded_up(double value) {
  const auto near = static_cast<T>(std::max<double>(value, std::numeric_limits<T>::lowest()));
  return near < value ? std::nextafter(near, std::numeric_limits<T>::infinity()) : near;
}

// A division of doubles is the ratio rounded once. The product is a step or two from the answer.
double least_probability(double top, double min_p) {
  double least = top * min_p;
  while (least / top >= min_p) least = std::nextafter(least, 0.0);
  while (least / top < min_p) least = std::nextafter(least, kInfinity);
  return least;
}

// A number that is surely on the given side (-1 or 1) of top + temperature * logarithm. The factor
// allows std::log to err by 15 ulps, where C libraries promise one or two; the two steps cover the
// rounding of the product, even if it is subnormal, and of the sum.
double bound_on_edge(double top, double temperature, double logarithm, double side) {
  const double drop = temperature * (logarithm * (1 - side * 0x1p-48));
  return std::nextafter(top + std::nextafter(drop, side * kInfinity), side * kInfinity);
}

// The ratio rounds to min_p from somewhere between min_p and the double below it. Only logits
// between the edges of those two need the exact stage, and a row seldom has any.
template <class T>
T least_logit(const Candidates<T>& candidates, double min_p, Stages& stages) {
  const double top = candidates.top;
  const double below = std::nextafter(min_p, 0.0);
  const double log_below = below > 0 ? std::log(below) : std::log(min_p) - 1;
  double lowest = bound_on_edge(top, candidates.temperature, log_below, -1);
  double high = bound_on_edge(top, candidates.temperature, std::log(min_p), 1);
  const bool is_rounded = !candidates.rounded.keys.empty();
  if (is_rounded) {
    // The top and a key near the edge may each be off by half a float's ulp. This is twice that.
    const auto slack = [&](double edge) {
      return FLT_EPSILON * (std::abs(top) + std::abs(edge) + FLT_MIN);
    };
    lowest -= slack(lowest);
    high += slack(high);
  }
  high = std::min(high, top);
  const T low = rounded_up<T>(lowest);
  if (low > high) return low;

  const T surely_kept = rounded_up<T>(high);
  std::span<T> doubtful = without_nan(stages.gather(candidates, low, surely_kept));
  if (is_rounded && !doubtful.empty()) throw NeedsDoubles();
  T least = surely_kept;
  while (!doubtful.empty()) {
    const std::size_t middle = doubtful.size() / 2;
    std::nth_element(doubtful.data(), &doubtful[middle], doubtful.data() + doubtful.size());
    const T key = doubtful[middle];
    require_unchanged(low <= key && key <= surely_kept);
    if (key >= least || stages.ratio_reaches(key, top, candidates.temperature, min_p)) {
      least = key;
      doubtful = doubtful.first(middle);
    } else {
      doubtful = doubtful.subspan(middle + 1);
    }
  }
  return least;
}

template <class T>
Finding<T> cut(const Chain& chain, const Candidates<T>& candidates, Stages& stages) {
  const T least = candidates.input == Input::kLogits
                      ? least_logit(candidates, chain.min_p, stages)
                      : rounded_up<T>(least_probability(candidates.top, chain.min_p));
  return {{.key = least, .last_of_ties = true}};
}

}  // namespace min_p
}  // namespace

const LinkDefinition kMinP = {"min_p", min_p::validate,   min_p::is_on,
                              nullptr, min_p::cut<float>, min_p::cut<double>};

}  // namespace nucert::detail
