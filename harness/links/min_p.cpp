// Min-p, for the judge and the generators. docs/tolerance.md derives its tolerance.
#include <algorithm>
#include <cmath>

#include "harness/generate/aim.h"
#include "harness/judge/chain_readings.h"
#include "harness/links/links.h"

namespace nucert::harness {
namespace {

// In units of the roundoff, for each unit of |ln min_p|: a logarithm that is good to 4 ulps, and
// its product with the temperature. One more of them rounds min_p times the top probability.
constexpr Mass kThresholdRoundings = 10;

// How far a token's logit may seem to move against the threshold, top + T ln(min_p).
Mass logit_tolerance(const CutBasis& cut, std::size_t place, Mass threshold_error) {
  const Weighed& weighed = cut.weighed;
  const Mass rounding = threshold_error + (cut.rounding.logit_error(cut.row, weighed, place) +
                                           cut.rounding.logit_error(cut.row, weighed, 0)) /
                                              weighed.temperature;
  const Mass cap = cut.rules.most_tolerance < 1 ? cut.rules.most_tolerance : INFINITY;
  // The judge's own arithmetic has at least 11 more bits than any subject's.
  const Mass own_error = rounding * 0x1p-10L;
  return weighed.temperature *
         (std::min(std::max<Mass>(rounding, cut.rules.least_tolerance), cap) + own_error);
}

std::vector<std::size_t> min_p_counts(const CutBasis& cut) {
  const RankedRow& row = cut.row;
  const Weighed& weighed = cut.weighed;
  const Mass log_min_p = std::log(Mass{cut.settings.min_p});
  const Mass threshold_error = kThresholdRoundings * cut.rounding.unit() * (1 - log_min_p);
  const bool strict = cut.rules.departures.has(Departure::kStrictMinP);
  std::size_t contract = 1;
  std::size_t least = row.size();
  std::size_t most = 1;
  for (std::size_t place = 1; place < row.size(); ++place) {
    const Mass above = row.logits[place] - row.logits[0] - weighed.temperature * log_min_p;
    // Tokens tied with the best have a ratio of exactly 1, by any method.
    const bool tied = row.surely_tied(0, place) && !cut.rules.loose_boundaries;
    const Mass tolerance = tied ? 0 : logit_tolerance(cut, place, threshold_error);
    const bool sure = place < weighed.first_underflow &&
                      (above > tolerance || (tied && (cut.settings.min_p < 1 || !strict)));
    if (above >= 0) contract = place + 1;
    if (!sure) least = std::min(least, place);
    if (above >= -tolerance) most = place + 1;
    if (above < -2 * tolerance - row.worst_edit_error) break;
  }
  // A threshold that underflows to 0 keeps every token.
  const bool underflows =
      cut.settings.min_p < 2 * cut.rounding.smallest_normal() * weighed.sums.back();
  std::vector<std::size_t> counts = {contract};
  for (std::size_t count = least; count <= most; ++count) {
    const bool splits_tie = count < row.size() && row.surely_tied(count - 1, count);
    const bool weighs_the_same = count > std::max(least, weighed.first_underflow) && count < most;
    if (count != contract && (!splits_tie || (strict && count == 1)) && !weighs_the_same)
      counts.push_back(count);
  }
  if (underflows && most < row.size()) counts.push_back(row.size());
  return counts;
}

// On and beside the true ratio of a token, at the temperature that min-p sees.
void aim_min_p(const LinkAim& aim) {
  Random& random = aim.random;
  const Dtype arithmetic = aim.form.arithmetic();
  const RankedRow row(aim.row, aim.form.input);
  const Weighed weighed(row, aim.settings.temperature_at(Link::kMinP), arithmetic);
  // Beyond this a token is too light for its fate to show in draws.
  constexpr Mass kVisible = 1e-3;
  std::size_t visible = 1;
  while (visible < row.size() && weighed.weights[visible] > kVisible) ++visible;
  const std::size_t end = random.one_in(5) ? weighed.first_underflow : visible;
  const std::size_t place = end > 1 ? random.between(1, end - 1) : 0;
  const auto ratio = static_cast<double>(weighed.weights[place]);
  const double between =
      std::sqrt(ratio * static_cast<double>(weighed.weights[place - (place > 0 ? 1 : 0)]));
  const double beside =
      ratio * (1 + random.sign() * random.log_uniform(40 * roundoff(arithmetic), 0.3));
  const double on = step_by(arithmetic, round_to(arithmetic, ratio), aim.recipe.ulps);
  const double typical = random.pick({0.01, 0.02, 0.05, 0.05, 0.1, 0.1, 0.2, 0.3, 0.5});
  const double extreme = random.pick({1.0, 1.0, 0.9, random.log_uniform(1e-12, 1e-3)});
  const double chosen =
      random.pick({typical, typical, between, between, beside, beside, on, extreme});
  aim.set(Link::kMinP, std::clamp(chosen, smallest_normal(arithmetic), 1.0));
}

}  // namespace

LinkTraits min_p_traits() {
  return {.feature = Feature::kMinP,
          .help = "Default 0, off",
          .simpler = {0.5, 0.25, 0.1, 0.05},
          .aim = aim_min_p,
          .allowed_counts = min_p_counts};
}

}  // namespace nucert::harness
