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

// The judge of the chain up to the point at which log-probabilities are taken.
class PointJudge {
 public:
  PointJudge(StepJudge& judge, const std::vector<Id>* kept) : settings_(judge.settings()) {
    const Settings earlier = reference::up_to_logprobs(settings_);
    const bool at_end = links_on(earlier) == links_on(settings_);
    if (!at_end) own_.emplace(judge.given(), earlier, judge.dtype(), judge.terms());
    point_ = at_end ? &judge : &*own_;
    for (const Reading& reading : point_->readings())
      masses_.push_back(mass_of(*point_, reading, at_end ? kept : nullptr));
  }

  const StepJudge& judge() const { return *point_; }

  Interval hull(std::size_t place) const {
    Interval hull = {INFINITY, -INFINITY};
    for (std::size_t reading = 0; reading < masses_.size(); ++reading) {
      const Interval one = allowed(place, reading);
      hull = {std::min(hull.low, one.low), std::max(hull.high, one.high)};
    }
    return hull;
  }

  NumbersResult check(std::span<const Id> tokens, std::span<const double> logprobs,
                      double granted) const {
    NumbersResult result;
    for (std::size_t index = 0; index < tokens.size(); ++index) {
      const std::size_t place = point_->row().place_of(tokens[index]).value_or(0);
      bool fits = false;
      for (std::size_t reading = 0; reading < masses_.size() && !fits; ++reading) {
        const Interval one = allowed(place, reading);
        fits = logprobs[index] >= one.low - granted && logprobs[index] <= one.high + granted;
      }
      if (!fits) return {mismatch(tokens[index], logprobs[index])};
      if (result.sharp) continue;
      const Interval all = hull(place);
      result.sharp = all.high < -kSharp && all.high - all.low < kSharp;
    }
    return result;
  }

  Mismatch mismatch(Id id, double got) const {
    return mismatch_at(settings_, id, hull(point_->row().place_of(id).value_or(0)), got);
  }

 private:
  Interval allowed(std::size_t place, std::size_t reading) const {
    return allowed_values(*point_, point_->readings()[reading], place, masses_[reading]);
  }

  const Settings& settings_;
  std::optional<StepJudge> own_;
  StepJudge* point_;
  std::vector<Interval> masses_;
};

// Whether a token is left out that should be listed. If the list is `whole`, that is any token that
// stays; otherwise it is one that is better than the worst that is listed.
std::optional<Mismatch> check_left_out(const PointJudge& point, std::span<const Id> ids,
                                       Mass worst_listed, Mass floor, bool whole) {
  const RankedRow& row = point.judge().row();
  std::vector<bool> is_listed(row.size());
  for (const Id id : ids) is_listed[*row.place_of(id)] = true;
  const auto best =
      static_cast<std::size_t>(std::ranges::find(is_listed, false) - is_listed.begin());
  if (best == row.size()) return std::nullopt;
  // Tied tokens may stand in for one another, so those that stay are only counted.
  const bool too_few = whole && point.hull(ids.size()).low > floor &&
                       std::ranges::all_of(point.judge().readings(), [&](const Reading& reading) {
                         return ids.size() < reading.sizes().least;
                       });
  if (!too_few && point.hull(best).low <= worst_listed) return std::nullopt;
  return Mismatch{point.mismatch(row.ranking[best], 0).allowed,
                  "none for token " + std::to_string(row.ranking[best])};
}

}  // namespace

NumbersResult check_log_probabilities(StepJudge& judge, std::span<const Id> tokens,
                                      std::span<const double> logprobs, const std::vector<Id>* kept,
                                      double granted) {
  return PointJudge(judge, kept).check(tokens, logprobs, granted);
}

NumbersResult check_listed_logprobs(StepJudge& judge, const ListedLogprobs& listed,
                                    double granted) {
  const std::size_t length = judge.given().size();
  const std::size_t count = listed.values.size();
  if (listed.best ? count == 0 : count != length)
    return {Mismatch{listed.best ? "a list of the best tokens" : "a log-probability for each token",
                     std::to_string(count) + " log-probabilities"}};
  // Engines write a token that is gone as -infinity, as a vast negative number, or as the logarithm
  // of the least probability. A token that stays is this low only if it underflows.
  const Mass floor = std::log(1.5 * judge.rounding().smallest_normal());
  std::vector<Id> ids;
  Values values;
  std::vector<bool> seen(length);
  for (std::size_t index = 0; index < count; ++index) {
    if (listed.values[index] <= floor) continue;
    const Id id = listed.best ? (*listed.best)[index] : static_cast<Id>(index);
    if (id < 0 || id >= static_cast<Id>(length) || seen[id])
      return {Mismatch{"tokens of the row, each listed once", "token " + std::to_string(id)}};
    seen[id] = true;
    ids.push_back(id);
    values.push_back(listed.values[index]);
  }

  const PointJudge point(judge, nullptr);
  const auto stays = [&](std::span<const Id> some) {
    return std::ranges::all_of(
               some, [&](Id id) { return point.judge().row().place_of(id).has_value(); }) &&
           point.judge()
               .fit_under(point.judge().rules(), {Observation::Kind::kSupport, some, {}})
               .allowed;
  };
  if (!ids.empty() && !stays(ids))
    return {Mismatch{"log-probabilities only for the tokens that are left at the declared point",
                     "one for each of " + list_text(ids)}};
  NumbersResult result = point.check(ids, values, granted);
  if (result.mismatch) return result;
  const Mass worst = values.empty() ? floor : std::ranges::min(values);
  const bool whole = !listed.best || ids.size() < count;
  result.mismatch = check_left_out(point, ids, worst + granted, floor, whole);
  return result;
}

}  // namespace nucert::harness
