// Whether the log-probabilities of a reply are those of its tokens, at the declared point.
#pragma once

#include "harness/judge/frequencies.h"

namespace nucert::harness {

struct LogProbabilityResult {
  std::optional<Mismatch> mismatch;
  bool sharp = false;  // A value that is not normalised, or is taken at another point, would fail.
};

// The step has passed. `kept` is the set that the subject says it drew from, if it says.
// A diagnosis may grant a further error.
LogProbabilityResult check_log_probabilities(StepJudge& judge, std::span<const Id> tokens,
                                             std::span<const double> logprobs,
                                             const std::vector<Id>* kept, double granted = 0);

}  // namespace nucert::harness
