#include "harness/judge/step_judge.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "harness/model/property.h"
#include "harness/model/text.h"
#include "reference/plain.h"

namespace nucert::harness {
namespace {

// A reading costs time in proportion to its row, so a short row can have many.
std::size_t most_survivor_counts(std::size_t length) {
  return std::max<std::size_t>(8, 8192 / length);
}

Rules rules_for(const Settings& settings, const Terms& terms) {
  Rules rules{.top_p = settings.top_p,
              .scan = settings.scan,
              .departures = terms.departures(),
              .loose_boundaries = terms.level == Level::kDistribution,
              .least_tolerance = terms.least_tolerance,
              .most_tolerance = terms.max_error.value_or(1)};
  rules.departures.add_if(Departure::kAnyTie, terms.level == Level::kDistribution);
  return rules;
}

double effective_temperature(const Settings& settings) {
  return settings.input == Input::kProbs || settings.greedy() ? 1 : settings.temperature;
}

// A departure permits a behaviour and does not demand it, so the best reading counts.
Fit best_fit(const std::vector<Reading>& readings, const Observation& seen) {
  Fit best{false, std::numeric_limits<Mass>::infinity()};
  for (const Reading& reading : readings) {
    Fit fit = seen.kind == Observation::Kind::kKept    ? reading.fit_kept(seen.tokens)
              : seen.kind == Observation::Kind::kDraws ? reading.fit_draws(seen.draws, seen.tokens)
                                                       : reading.fit_support(seen.tokens);
    fit.shift = std::max<Mass>(fit.shift - reading.rules().slack, 0);
    if (fit.allowed != best.allowed ? fit.allowed : fit.shift < best.shift) best = fit;
  }
  return best;
}

template <class Step>
std::string answer_text(Step&& step, const Observation& seen) {
  const std::string nucleus = list_text(step.nucleus());
  if (seen.kind == Observation::Kind::kKept) return "ids " + nucleus;
  std::vector<Id> tokens;
  for (const double draw : seen.draws) tokens.push_back(step.sample(draw));
  return "tokens " + (seen.kind == Observation::Kind::kDraws ? list_text(tokens) + " " : "") +
         "from the nucleus " + nucleus;
}

}  // namespace

StepJudge::StepJudge(reference::Row values, const Settings& settings, Dtype dtype,
                     const Terms& terms)
    : terms_(terms),
      settings_(settings),
      arithmetic_(terms.subject.arithmetic_for(dtype)),
      rounding_(dtype, arithmetic_),
      rules_(rules_for(settings, terms)),
      row_(values, settings.input),
      weighed_(row_, effective_temperature(settings), arithmetic_) {
  if (rules_.departures.has(Departure::kTemperatureLast) && weighed_.temperature != 1) {
    untempered_.emplace(row_, 1, arithmetic_);
  }
  readings_ = readings_under(rules_);
}

void StepJudge::set_top_p(double top_p) {
  settings_.top_p = rules_.top_p = top_p;
  readings_ = readings_under(rules_);
  exact_.reset();
}

std::vector<Reading> StepJudge::readings_under(const Rules& given) const {
  const std::size_t k = reference::survivors(row_.size(), settings_);
  std::vector<std::size_t> survivor_counts = {k};
  if (given.departures.has(Departure::kTopKKeepsTies) && k < row_.size()) {
    const auto near = [&](std::size_t place) {
      return std::abs(row_.logits[place] - row_.logits[k - 1]) <=
             2 * rounding_.logit_error(row_, weighed_, k - 1);
    };
    std::size_t first = k - 1;
    std::size_t end = k;
    while (first > 0 && near(first - 1)) --first;
    while (end < row_.size() && near(end)) ++end;
    // Near ties may merge, or rank either way, so among them the group may have any size.
    const bool all_equal = row_.value(first) == row_.value(end - 1);
    for (std::size_t count = all_equal ? std::max(end, k + 1) : k + 1; count <= end; ++count)
      survivor_counts.push_back(count);
    if (k > weighed_.first_underflow && survivor_counts.back() < row_.size())
      survivor_counts.push_back(row_.size());
  }
  // So many near ties cannot each have a reading. The first and last are read, with a tolerance
  // that covers the mass between them.
  Rules rules = given;
  if (survivor_counts.size() > most_survivor_counts(row_.size())) {
    const Mass between = static_cast<Mass>(survivor_counts.back() - k) / static_cast<Mass>(k);
    rules.slack = std::min(static_cast<double>(between), 1.0);
    rules.least_tolerance = std::max(rules.least_tolerance, rules.slack);
    rules.most_tolerance = std::max(rules.most_tolerance, rules.least_tolerance);
    survivor_counts = {k, survivor_counts[1], survivor_counts.back()};
  }
  std::vector<Reading> readings;
  for (const Weighed* for_cut : {&weighed_, untempered_ ? &*untempered_ : nullptr}) {
    if (for_cut == nullptr) continue;
    for (const std::size_t survivors : survivor_counts) {
      readings.emplace_back(Reading::Basis{&row_, for_cut, &weighed_, survivors, survivors}, rules,
                            rounding_);
      if (rules.departures.has(Departure::kJointTopK) && survivors < row_.size()) {
        readings.emplace_back(Reading::Basis{&row_, for_cut, &weighed_, survivors, row_.size()},
                              rules, rounding_);
      }
    }
  }
  return readings;
}

reference::ExactStep& StepJudge::exact() {
  if (!exact_) exact_ = std::make_unique<reference::ExactStep>(row_.values, settings_);
  return *exact_;
}

bool matches(reference::ExactStep& exact, const RankedRow& row, const Observation& seen) {
  if (seen.kind == Observation::Kind::kDraws) {
    return std::equal(seen.draws.begin(), seen.draws.end(), seen.tokens.begin(),
                      [&](double draw, Id token) { return exact.sample(draw) == token; });
  }
  std::size_t inside = 0;
  for (const Id token : seen.tokens) {
    const std::optional<std::size_t> place = row.place_of(token);
    if (!place && seen.kind == Observation::Kind::kKept) continue;
    if (!place || *place >= exact.scan().size()) return false;
    ++inside;
  }
  return seen.kind == Observation::Kind::kSupport || inside == exact.scan().size();
}

bool StepJudge::fits_exactly(const Observation& seen) {
  if (matches(exact(), row_, seen)) return true;
  if (!rules_.departures.has(Departure::kStrictThreshold)) return false;
  Settings strict = settings_;
  strict.top_p = std::nextafter(strict.top_p, 1.0);
  reference::ExactStep step(row_.values, strict);
  return matches(step, row_, seen);
}

// Whether a departure, other than strict-threshold, could change the answer on this row.
bool StepJudge::departure_applies() {
  if (readings_.size() > 1) return true;
  const bool any_tie = rules_.departures.has(Departure::kAnyTie);
  if (!any_tie && !rules_.departures.has(Departure::kTopPKeepsTies)) return false;
  const std::size_t size = exact().scan().size();
  const std::size_t end = size + (rules_.departures.has(Departure::kStrictThreshold) ? 1 : 0);
  for (std::size_t place = any_tie && settings_.scan == Scan::kRank ? 1 : size;
       place <= end && place < row_.size(); ++place) {
    if (row_.value(place) == row_.value(place - 1)) return true;
  }
  return false;
}

Fit StepJudge::fit(const Observation& seen) {
  if (terms_.level != Level::kExact) return best_fit(readings_, seen);
  if (fits_exactly(seen)) return {};
  // The oracle knows only the contract, so a departed answer is held to one rounding instead.
  Rules one_rounding = rules_;
  one_rounding.most_tolerance = roundoff(Dtype::kF64);
  const Fit near = fit_under(one_rounding, seen);
  return {near.allowed && departure_applies(), near.shift};
}

Fit StepJudge::fit_under(const Rules& rules, const Observation& seen) const {
  return best_fit(readings_under(rules), seen);
}

std::string StepJudge::allowed_text(const Observation& seen) {
  const Reading& reading = readings_.front();
  const Mass tolerance = seen.kind == Observation::Kind::kDraws
                             ? reading.draw_tolerance(reading.sizes().least, seen.draws.front())
                             : reading.cut_tolerance();
  // On a long row the oracle is slow, and where there is a tolerance, plain doubles are within it.
  const bool plain_will_do =
      terms_.level != Level::kExact && row_.size() >= kLongRow && tolerance > 0;
  const std::string text =
      plain_will_do ? answer_text(reference::PlainStep<double>(row_.values, settings_), seen)
                    : answer_text(exact(), seen);
  if (terms_.level == Level::kExact || tolerance == 0) return text + ", with no tolerance";
  return text + ", or what an error of " + rounded_text(static_cast<double>(tolerance), 2) +
         " would give";
}

}  // namespace nucert::harness
