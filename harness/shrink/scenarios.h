// The ways in which a scenario may be made simpler.
#pragma once

#include <functional>

#include "harness/model/case.h"

namespace nucert::harness {

// Tries an edit. If the result is valid and still fails, it becomes the trial, and this is true.
using Attempt = std::function<bool(const std::function<void(Trial&)>&)>;

// One round on the scenario at this index of the trial, which `attempt` changes. Cases that are
// compared must stay alike, so an edit to a table or a request goes to its equals too.
void shrink_scenario(const Trial& trial, std::size_t index, const Attempt& attempt);

}  // namespace nucert::harness
