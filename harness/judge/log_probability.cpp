#include "harness/judge/log_probability.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "harness/links/links.h"
#include "harness/model/text.h"

namespace nucert::harness {
namespace {

// At the level exact: what nucert/sampler.h promises.
constexpr Mass kExactAbsoluteError = 1e-12;
constexpr Mass kExactRelativeError = 1e-15;
// A log that is good to 4 ulps, and a subtraction, in roundoffs of the value.
constexpr Mass kValueRoundings = 9;
// A case tests the property if its value is this far from 0, and is known at least this closely.
constexpr Mass kSharp = 0.1;

// The values that a token's log-probability may have, when the nucleus weighs as much as `mass`.
Interval allowed_values(const StepJudge& judge, const Reading& reading, std::size_t place,
                        Interval mass) {
  const RankedRow& row = judge.row();
  const Weighed& weighed = *reading.basis().for_draw;
  const Mass exponent = (row.logits[place] - row.logits[0]) / weighed.temperature;
  const Interval value = {exponent - std::log(mass.high), exponent - std::log(mass.low)};
  if (judge.terms().level == Level::kExact) {
    // Below the range of a double the value is -infinity.
    const Mass error = kExactAbsoluteError + kExactRelativeError * std::abs(value.low);
    return {static_cast<double>(value.low - error), std::max<Mass>(value.high + error, -DBL_MAX)};
  }
  if (reading.draw_tolerance() >= kUselessTolerance) return {-INFINITY, INFINITY};
  const RoundingModel& rounding = judge.rounding();
  const Mass error =
      -std::log1p(-reading.draw_tolerance()) +
      (rounding.logit_error(row, weighed, place) + rounding.logit_error(row, weighed, 0)) /
          weighed.temperature +
      kValueRoundings * rounding.unit() * std::abs(value.low);
  // The logarithm of a probability that underflows may be anything down to -infinity.
  if (place >= weighed.first_underflow)
    return {-INFINITY, std::log(4 * rounding.smallest_normal())};
  return {value.low - error, value.high + error};
}

Interval mass_of(StepJudge& judge, const Reading& reading, const std::vector<Id>* kept) {
  const Weighed& weighed = *reading.basis().for_draw;
  if (kept != nullptr) {
    reference::MassSum sum;
    for (const Id id : *kept) {
      if (const auto place = judge.row().place_of(id)) sum.add(weighed.weights[*place]);
    }
    return {sum.value(), sum.value()};
  }
  if (judge.terms().level == Level::kExact && judge.rules().departures.empty()) {
    const Mass mass = weighed.sums[judge.exact().scan().size()];
    return {mass, mass};
  }
  return {reading.least_mass(reading.sizes().least), weighed.sums[reading.sizes().most]};
}

Mismatch mismatch_at(const Settings& settings, Id id, Interval allowed, double got) {
  const std::string token = " for token " + std::to_string(id);
  const std::string point(name_of(settings.logprobs.value_or(Point::kFinal)));
  return {"a log-probability of " +
              rounded_text(static_cast<double>((allowed.low + allowed.high) / 2), 9) + token +
              " at the point " + point + ", within " +
              rounded_text(static_cast<double>((allowed.high - allowed.low) / 2), 2),
          "a log-probability of " + exact_text(got) + token};
}

}  // namespace

LogProbabilityResult check_log_probabilities(StepJudge& judge, std::span<const Id> tokens,
                                             std::span<const double> logprobs,
                                             const std::vector<Id>* kept, double granted) {
  const Settings earlier = reference::up_to_logprobs(judge.settings());
  const bool at_end = links_on(earlier) == links_on(judge.settings());
  std::optional<StepJudge> at_point;
  if (!at_end) at_point.emplace(judge.given(), earlier, judge.dtype(), judge.terms());
  StepJudge& point = at_point ? *at_point : judge;

  std::vector<Interval> masses;
  for (const Reading& reading : point.readings())
    masses.push_back(mass_of(point, reading, at_end ? kept : nullptr));
  LogProbabilityResult result;
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    const std::size_t place = point.row().place_of(tokens[index]).value_or(0);
    bool fits = false;
    Interval hull = {INFINITY, -INFINITY};
    for (std::size_t reading = 0; reading < masses.size(); ++reading) {
      const Interval allowed =
          allowed_values(point, point.readings()[reading], place, masses[reading]);
      fits = fits || (logprobs[index] >= allowed.low - granted &&
                      logprobs[index] <= allowed.high + granted);
      hull = {std::min(hull.low, allowed.low), std::max(hull.high, allowed.high)};
    }
    result.sharp = result.sharp || (hull.high < -kSharp && hull.high - hull.low < kSharp);
    if (!fits) return {mismatch_at(judge.settings(), tokens[index], hull, logprobs[index])};
  }
  return result;
}

}  // namespace nucert::harness
