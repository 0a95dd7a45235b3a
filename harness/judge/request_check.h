// Judges the reply to one request that is not a batch.
#pragma once

#include <optional>
#include <string>

#include "harness/judge/trial_record.h"

namespace nucert::harness {

// Why the contract refuses a request, and at which step.
struct Refusal {
  std::string why;
  std::size_t step;
};

std::optional<Refusal> refusal_of(const Case& request);

// Whether an error is as right as the answer, although the request is valid. That is so for a
// temperature of 0 without the feature greedy, and for one that takes a logit past the arithmetic.
bool may_be_refused(const Case& request, const Terms& terms);

// "tokens [1, 2]", or "a crash: ...".
std::string reply_text(const Case& request, const Reply& reply);

// Returns whether the request was valid throughout, and got an answer that is right or excused.
bool check_request(const Exchange& exchange, TrialRecord& record);

}  // namespace nucert::harness
