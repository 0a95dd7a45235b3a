#include "harness/judge/tolerance.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace nucert::harness {
namespace {

// All in units of the arithmetic's roundoff u.
// An exp that is good to 4 ulps, then a division or a reciprocal and a product.
constexpr Mass kWeightRoundings = 10;
// For each unit of the exponent: the subtraction, 1 / T, the product, and a change of base.
constexpr Mass kExponentRoundings = 4;
// A log that is good to 4 ulps.
constexpr Mass kLogRoundings = 8;
// Sums whose errors do not cancel: the softmax, a renormalisation and the running sum.
constexpr Mass kSums = 3;
// 1 - top_p, scaling a threshold or a draw, and two more normalisations.
constexpr Mass kFinalRoundings = 6;

// The tail of a long row is mostly runs of one value, whose errors need be worked out only once.
bool repeats(const RankedRow& row, std::size_t place) {
  return place > 1 && row.logits[place] == row.logits[place - 1] &&
         row.logits[place] != row.logits[0] && row.edit_error(place) == row.edit_error(place - 1);
}

}  // namespace

// A logit may be rounded at full magnitude when divided by T, when its base is changed, and when
// it is narrowed to the arithmetic.
RoundingModel::RoundingModel(Dtype dtype, Dtype arithmetic)
    : smallest_normal_(harness::smallest_normal(arithmetic)),
      unit_(roundoff(arithmetic)),
      magnitude_roundings_(roundoff(dtype) < roundoff(arithmetic) ? 3 : 2) {}

Mass RoundingModel::logit_error(const RankedRow& row, const Weighed& weighed,
                                std::size_t place) const {
  // Bounds the logarithm of the row's mass (at most 2^24) without the cost of computing it.
  const Mass log_total = std::min<Mass>(weighed.sums.back() - 1, 17);
  const Mass depth = row.logits[0] - row.logits[place];
  return row.edit_error(place) +
         unit_ * ((kWeightRoundings + kExponentRoundings * log_total) * weighed.temperature +
                  kExponentRoundings * depth + magnitude_roundings_ * std::abs(row.logits[place]));
}

Mass RoundingModel::cumulative_error(const RankedRow& row, const Weighed& weighed,
                                     std::size_t count, Mass total) const {
  const Mass log_total = std::log(weighed.sums.back());
  const Mass top_magnitude = std::abs(row.logits[0]) / weighed.temperature;
  Mass weight_errors = 0;
  Mass sum_error = 0;
  Mass share = 0;
  Mass weight_error = 0;
  for (std::size_t place = 0; place < count; ++place) {
    if (!repeats(row, place)) {
      share = weighed.weights[place] / total;
      const Mass depth = (row.logits[0] - row.logits[place]) / weighed.temperature;
      // Tokens that equal the top one round as it does, so their magnitude does them no harm.
      const Mass magnitudes =
          !row.surely_tied(0, place)
              ? std::abs(row.logits[place]) / weighed.temperature + top_magnitude
              : 0;
      const Mass error =
          unit_ * (kWeightRoundings + kExponentRoundings * (depth + log_total) +
                   magnitude_roundings_ * magnitudes) +
          (place > 0 ? (row.edit_error(place) + row.edit_error(0)) / weighed.temperature : 0);
      weight_error = error < 1 ? share * (error + error * error)  // At least share * expm1(error).
                     : error - depth > -100 ? std::exp(std::min<Mass>(error - depth, 0)) / total
                                            : 0;
    }
    weight_errors += weight_error;
    sum_error += std::min(unit_, share);
  }
  sum_error *= 1 + 2 * unit_ * static_cast<Mass>(count);

  // An error in logsumexp scales every probability, and is at most its distance from the top logit.
  const Mass logsumexp =
      std::min(unit_ * magnitude_roundings_ * (top_magnitude + log_total), log_total) +
      unit_ * kLogRoundings * log_total;
  const Mass unnormalised =
      row.input == Input::kProbs ? std::abs(weighed.sums.back() * row.value(0) - 1) : 0;
  const Mass first_order = weight_errors + kSums * sum_error + kFinalRoundings * unit_ +
                           std::expm1(logsumexp) + unnormalised;
  return first_order < 0.5 ? first_order / (1 - first_order) : 1;
}

std::vector<Window> near_places(const RankedRow& row, const Weighed& weighed,
                                const RoundingModel& rounding, Mass granted,
                                std::size_t first_underflow) {
  // The lowest that a logit up to each place may be, and the highest that one from it on may be.
  // Both fall along the ranking, even where an edited token errs far more than its neighbours.
  std::vector<Mass> lowest(row.size());
  std::vector<Mass> highest(row.size());
  Mass error = 0;
  for (std::size_t place = 0; place < row.size(); ++place) {
    if (!repeats(row, place)) error = rounding.logit_error(row, weighed, place) + granted;
    lowest[place] = std::min(row.logits[place] - error, place > 0 ? lowest[place - 1] : INFINITY);
    highest[place] = row.logits[place] + error;
  }
  for (std::size_t place = row.size() - 1; place > 0; --place)
    highest[place - 1] = std::max(highest[place - 1], highest[place]);
  const auto near = [&](std::size_t upper, std::size_t lower) {
    return upper >= first_underflow || lowest[upper] <= highest[lower];
  };
  std::vector<Window> windows;
  windows.reserve(row.size());
  Window places{0, 0};
  for (std::size_t place = 0; place < row.size(); ++place) {
    while (!near(places.first, place)) ++places.first;
    while (places.end < row.size() && (places.end <= place || near(place, places.end)))
      ++places.end;
    windows.push_back(places);
  }
  return windows;
}

bool is_unrounded(const RankedRow& row, const Weighed& weighed, std::size_t count) {
  const std::size_t heavy = weighed.first_underflow;
  if ((heavy != 2 && heavy != 4) || std::min(count, heavy) == 3) return false;
  const double value = row.input == Input::kLogits ? 0 : 1 / static_cast<double>(heavy);
  return row.value(0) == value && row.surely_tied(0, heavy - 1);
}

bool in_quarters(double value) { return std::floor(4 * value) == 4 * value; }

}  // namespace nucert::harness
