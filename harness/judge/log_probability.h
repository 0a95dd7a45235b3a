// Whether the log-probabilities of a reply are those of its tokens, at the declared point.
#pragma once

#include "harness/judge/frequencies.h"

namespace nucert::harness {

struct NumbersResult {
  std::optional<Mismatch> mismatch;
  bool sharp = false;  // The usual faults would fail, such as a temperature that is left out.
};

// The step has passed. `kept` is the set that the subject says it drew from, if it says.
// A diagnosis may grant a further error.
NumbersResult check_log_probabilities(StepJudge& judge, std::span<const Id> tokens,
                                      std::span<const double> logprobs, const std::vector<Id>* kept,
                                      double granted = 0);

// Likewise for those of the whole row, or of the best tokens. It also checks which tokens have one.
NumbersResult check_listed_logprobs(StepJudge& judge, const ListedLogprobs& listed,
                                    double granted = 0);

}  // namespace nucert::harness
