// When a failure comes that no known mistake reproduces. Variations of a failing case are sent, and
// the bounds on their traits that best part the failing from the passing are tried on more of them.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "harness/model/subject.h"

namespace nucert::harness::diagnose {

// Sends a case. Returns whether it failed in the way at hand, or nothing if it failed in another.
using Fails = std::function<std::optional<bool>(const Case&)>;

// "whenever some logit is 30 or more below the best (so did 41 of ...)", or nothing if no rule
// held. The case is valid, has one row, and fails. OutOfBudget from `fails` ends the experiments.
std::optional<std::string> conditions_of(const Case& failing, const Terms& terms,
                                         const Fails& fails);

}  // namespace nucert::harness::diagnose
