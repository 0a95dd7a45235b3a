// Why a request went wrong in a scenario: whether it is right alone, and whose state it seems to
// have.
#pragma once

#include <optional>

#include "harness/deviations/cause.h"
#include "harness/deviations/waivers.h"

namespace nucert::harness::diagnose {

// Asks the subject a few more scenarios. Nothing if the trial does not fail so again.
std::optional<Cause> cause_in_scenario(const Trial& trial, const Failure& failure, Subject& subject,
                                       const Waivers& waivers, const Terms& terms);

}  // namespace nucert::harness::diagnose
