#include "harness/judge/failed_step.h"

namespace nucert::harness {

FailedStep::FailedStep(StepJudge& step_judge, const Observation& observation, Fit step_fit)
    : judge(step_judge),
      seen(observation),
      fit(step_fit),
      within_rounding(judge.terms().level == Level::kExact &&
                      judge.fit_under(judge.rules(), seen).allowed) {
  constexpr std::size_t kEachKind = 12;
  constexpr std::size_t kMostLookedAt = 40 * kEachKind;
  for (std::size_t i = 0; i < seen.draws.size() && i < kMostLookedAt && failing_ < kEachKind; ++i) {
    const bool fails =
        !judge.allows({seen.kind, seen.tokens.subspan(i, 1), seen.draws.subspan(i, 1)});
    if (!fails && draws.size() - failing_ >= kEachKind) continue;
    draws.insert(fails ? draws.begin() : draws.end(), seen.draws[i]);
    tokens.insert(fails ? tokens.begin() : tokens.end(), seen.tokens[i]);
    failing_ += fails ? 1 : 0;
  }
}

bool FailedStep::fits_with(Departure departure) const {
  Rules rules = judge.rules();
  rules.departures.add(departure);
  return !within_rounding && judge.fit_under(rules, seen).allowed;
}

bool FailedStep::draws_fit(const Rules& rules) const {
  return seen.kind == Observation::Kind::kDraws && !within_rounding && failing_ > 0 &&
         judge.fit_under(rules, {seen.kind, tokens, draws}).allowed;
}

bool FailedStep::fits_other_size() {
  if (within_rounding) return false;
  if (!fits_other_size_) {
    fits_other_size_ =
        seen.kind == Observation::Kind::kDraws
            ? failing_ > 0 && judge.readings().front().some_size_fits(draws, tokens)
            : seen.kind == Observation::Kind::kSupport || !fits_with(Departure::kAnyTie);
  }
  return *fits_other_size_;
}

}  // namespace nucert::harness
