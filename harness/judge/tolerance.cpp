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

// A subnormal weight may be flushed, or kept and rounded up to twice its size. Each sum may then
// err by as much again.
constexpr Mass kUnderflowCopies = 2 * (1 + kSums);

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
  for (std::size_t run = 0, place = 0; place < count; place = row.run_ends[run++]) {
    const auto tokens = static_cast<Mass>(std::min<std::size_t>(row.run_ends[run], count) - place);
    const Mass share = weighed.weights[place] / total;
    const Mass depth = (row.logits[0] - row.logits[place]) / weighed.temperature;
    // Tokens that equal the top one round as it does, so their magnitude does them no harm.
    const Mass magnitudes = !row.surely_tied(0, place)
                                ? std::abs(row.logits[place]) / weighed.temperature + top_magnitude
                                : 0;
    const Mass error =
        unit_ * (kWeightRoundings + kExponentRoundings * (depth + log_total) +
                 magnitude_roundings_ * magnitudes) +
        (place > 0 ? (row.edit_error(place) + row.edit_error(0)) / weighed.temperature : 0);
    const Mass weight_error =
        error < 1              ? share * (error + error * error)  // At least share * expm1(error).
        : error - depth > -100 ? std::exp(std::min<Mass>(error - depth, 0)) / total
                               : 0;
    weight_errors += tokens * weight_error;
    sum_error += tokens * std::min(unit_, share);
  }
  sum_error *= 1 + 2 * unit_ * static_cast<Mass>(std::min(count, weighed.first_underflow));

  // An error in logsumexp scales every probability, and is at most its distance from the top logit.
  const Mass logsumexp =
      std::min(unit_ * magnitude_roundings_ * (top_magnitude + log_total), log_total) +
      unit_ * kLogRoundings * log_total;
  const Mass unnormalised =
      row.input == Input::kProbs ? std::abs(weighed.sums.back() * row.value(0) - 1) : 0;
  const Mass first_order = weight_errors + kSums * sum_error + kFinalRoundings * unit_ +
                           std::expm1(logsumexp) + unnormalised +
                           kUnderflowCopies * weighed.underflow_mass / total;
  return first_order < 0.5 ? first_order / (1 - first_order) : 1;
}

std::vector<Window> near_places(const RankedRow& row, const Weighed& weighed,
                                const RoundingModel& rounding, Mass granted,
                                std::size_t first_underflow) {
  // The lowest that a logit up to each run may be, and the highest that one from it on may be. Both
  // fall along the ranking, even where an edited token errs far more than its neighbours.
  const std::size_t runs = row.run_ends.size();
  const auto start = [&](std::size_t run) { return run == 0 ? 0 : row.run_ends[run - 1]; };
  std::vector<Mass> lowest(runs);
  std::vector<Mass> highest(runs);
  for (std::size_t run = 0; run < runs; ++run) {
    const Mass logit = row.logits[start(run)];
    const Mass error = rounding.logit_error(row, weighed, start(run)) + granted;
    lowest[run] = std::min(logit - error, run > 0 ? lowest[run - 1] : INFINITY);
    highest[run] = logit + error;
  }
  for (std::size_t run = runs - 1; run > 0; --run)
    highest[run - 1] = std::max(highest[run - 1], highest[run]);
  const auto near = [&](std::size_t upper, std::size_t lower) {
    return start(upper) >= first_underflow || lowest[upper] <= highest[lower];
  };
  std::vector<Window> windows;
  windows.reserve(row.size());
  for (std::size_t run = 0, first = 0, end = 0; run < runs; ++run) {
    while (!near(first, run)) ++first;
    while (end < runs && (end <= run || near(run, end))) ++end;
    windows.resize(row.run_ends[run], {start(first), start(end)});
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
