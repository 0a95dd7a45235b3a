// A scenario as JSON, apart from its tables, which protocol.cpp reads as it does any row.
#pragma once

#include "certify/formats/json.h"

namespace nucert::harness {

void write_scenario(const Scenario& scenario, Json& object);
// This checks only the form. flaw_of_scenario() checks the rest.
Scenario read_scenario(const Json& object);

}  // namespace nucert::harness
