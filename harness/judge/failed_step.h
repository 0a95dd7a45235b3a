// A step that failed, and the other readings under which it would have passed.
#pragma once

#include <optional>

#include "harness/judge/step_judge.h"

namespace nucert::harness {

class FailedStep {
 public:
  FailedStep(StepJudge& step_judge, const Observation& observation, Fit step_fit);

  bool fits_with(Departure departure) const;
  // Whether the sample of draws fits other rules.
  bool draws_fit(const Rules& rules) const;
  // Whether a prefix of the ranking, but one of the wrong size, would give this answer.
  bool fits_other_size();
  std::span<const double> failing_draws() const { return std::span(draws).first(failing_); }

  StepJudge& judge;
  const Observation& seen;
  Fit fit;
  // It fails only because the level is exact.
  bool within_rounding;
  // A sample of the draws and their tokens, the failing ones first. Explanations are tried on
  // these, so that a long request does not make failing slow.
  Values draws;
  std::vector<Id> tokens;

 private:
  std::size_t failing_ = 0;
  std::optional<bool> fits_other_size_;
};

}  // namespace nucert::harness
