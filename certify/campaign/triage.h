// Turns the inputs that libFuzzer saved into findings: one for each property, shrunk and readable.
#pragma once

#include <string>

#include "certify/campaign/target.h"

namespace nucert::harness {

// Prints each new finding. `log` is the end of what the fuzzer wrote, and `nucert` is how the user
// runs this program. An input is moved to the kept ones only once its finding is saved.
void triage(FuzzTarget& target, const std::string& log, double timeout, const std::string& nucert);

}  // namespace nucert::harness
