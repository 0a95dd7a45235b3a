#include "harness/judge/step_judge.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "harness/model/property.h"
#include "harness/model/text.h"
#include "reference/plain.h"

namespace nucert::harness {
namespace {

Rules rules_for(const Settings& settings, const Terms& terms) {
  Rules rules{.top_p = settings.top_p,
              .scan = settings.scan,
              .departures = terms.departures(),
              .loose_boundaries = terms.level == Level::kDistribution,
              .least_tolerance = terms.least_tolerance,
              .most_tolerance = terms.max_error.value_or(1)};
  rules.departures.add_if(Departure::kAnyTie, terms.allows_any_tie());
  return rules;
}

// Under any-tie each draw may fit some choice among the ties, while no one choice fits them all.
bool needs_several_choices(const Reading& reading, const Observation& seen) {
  const Departures departures = reading.rules().departures;
  if (seen.kind != Observation::Kind::kDraws || !departures.has(Departure::kAnyTie) ||
      departures.has(Departure::kUnstableTies) || seen.tokens.size() <= reading.sizes().most)
    return false;
  const std::set<Id> different(seen.tokens.begin(), seen.tokens.end());
  return different.size() > reading.sizes().most && reading.is_settled();
}

// A departure permits a behaviour and does not demand it, so the best reading counts.
Fit best_fit(const std::vector<Reading>& readings, const Observation& seen, bool measured = true) {
  Fit best{false, std::numeric_limits<Mass>::infinity()};
  for (const Reading& reading : readings) {
    if (needs_several_choices(reading, seen)) continue;
    Fit fit = seen.kind == Observation::Kind::kKept ? reading.fit_kept(seen.tokens)
              : seen.kind == Observation::Kind::kDraws
                  ? reading.fit_draws(seen.draws, seen.tokens, measured)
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
      given_(values),
      settings_(reference::in_effect(settings)),
      dtype_(dtype),
      arithmetic_(terms.subject.arithmetic_for(dtype)),
      rules_(rules_for(settings_, terms)),
      chain_(values, settings_, dtype, arithmetic_),
      readings_(chain_.under(rules_)) {}

std::vector<Id> StepJudge::heavy(std::span<const Id> ids) const {
  const std::size_t end = readings_.front().basis().for_cut->first_underflow;
  std::vector<Id> kept(ids.begin(), ids.end());
  std::erase_if(kept, [&](Id id) { return row().place_of(id).value_or(end) >= end; });
  std::ranges::sort(kept);
  return kept;
}

void StepJudge::set_top_p(double top_p) {
  settings_.top_p = rules_.top_p = top_p;
  readings_ = chain_.under(rules_);
  exact_.reset();
}

reference::ExactStep& StepJudge::exact() {
  if (!exact_) exact_ = std::make_unique<reference::ExactStep>(given_, settings_);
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
  if (matches(exact(), row(), seen)) return true;
  // On rounded values, > a threshold is >= the next double.
  const Departures strict =
      rules_.departures & Departures{Departure::kStrictThreshold, Departure::kStrictMinP};
  for (std::uint64_t bits = strict.bits(); bits != 0; bits = (bits - 1) & strict.bits()) {
    const Departures some = Departures::from_bits(bits);
    Settings raised = settings_;
    if (some.has(Departure::kStrictThreshold)) raised.top_p = std::nextafter(raised.top_p, 1.0);
    if (some.has(Departure::kStrictMinP) && raised.min_p > 0)
      raised.min_p = std::nextafter(raised.min_p, 1.0);
    reference::ExactStep step(given_, raised);
    if (matches(step, row(), seen)) return true;
  }
  return false;
}

// Whether a departure that the oracle cannot follow could change the answer on this row.
bool StepJudge::departure_applies() {
  if (rules_.departures.empty()) return false;
  Rules contract = rules_;
  contract.departures = {};
  if (readings_.size() > chain_.under(contract).size()) return true;
  const bool any_tie = rules_.departures.has(Departure::kAnyTie);
  if (!any_tie && !rules_.departures.has(Departure::kTopPKeepsTies)) return false;
  const std::size_t size = exact().scan().size();
  const std::size_t end = size + (rules_.departures.has(Departure::kStrictThreshold) ? 1 : 0);
  for (std::size_t place = any_tie && settings_.scan == Scan::kRank ? 1 : size;
       place <= end && place < row().size(); ++place) {
    if (row().value(place) == row().value(place - 1)) return true;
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

bool StepJudge::allows(const Observation& seen) {
  if (terms_.level != Level::kExact) return best_fit(readings_, seen, false).allowed;
  if (rules_.departures.empty()) return matches(exact(), row(), seen);
  return fit(seen).allowed;
}

Fit StepJudge::fit_under(const Rules& rules, const Observation& seen) const {
  return best_fit(chain_.under(rules), seen);
}

std::string StepJudge::allowed_text(const Observation& seen) {
  const Reading& reading = readings_.front();
  const Mass tolerance = seen.kind == Observation::Kind::kDraws
                             ? reading.draw_tolerance(reading.sizes().least, seen.draws.front())
                             : reading.cut_tolerance();
  // On a long row the oracle is slow, and where there is a tolerance, plain doubles are within it.
  const bool plain_will_do =
      terms_.level != Level::kExact && row().size() >= kLongRow && tolerance > 0;
  const std::string text = plain_will_do
                               ? answer_text(reference::PlainStep<double>(given_, settings_), seen)
                               : answer_text(exact(), seen);
  if (terms_.level == Level::kExact || tolerance == 0) return text + ", with no tolerance";
  return text + ", or what an error of " + rounded_text(static_cast<double>(tolerance), 2) +
         " would give";
}

}  // namespace nucert::harness
