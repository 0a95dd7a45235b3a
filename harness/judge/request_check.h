// Judges the reply to one request that is not a batch.
#pragma once

#include <optional>
#include <string>

#include "harness/judge/assessment.h"

namespace nucert::harness {

// Why the contract refuses a request, and at which step.
struct Refusal {
  std::string why;
  std::size_t step;
};

std::optional<Refusal> refusal_of(const Case& request);

struct RequestResult {
  std::optional<Failure> failure;
  Properties reached;
  double worst_error;
  bool answered;  // The request was valid throughout, and the reply holds tokens.
};

RequestResult check_request(const Case& request, const Reply& reply, const Terms& terms);

}  // namespace nucert::harness
