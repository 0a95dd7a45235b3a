// Turns the failures of a run into findings: charged to a property, re-run, and shrunk.
#pragma once

#include <functional>
#include <vector>

#include "certify/run/tally.h"
#include "properties/properties.h"

namespace nucert::harness {

struct Finding {
  Property property;
  std::uint64_t failing_cases;
  Trial counterexample;
  Failure failure;
};

// The trial with this number, if there is one and the subject can take it.
using TrialAt = std::function<std::optional<Trial>(std::uint64_t)>;

// Charges the fewest properties that explain every failure. Once `interrupted` says so, the
// subject is left alone and findings stay as they were seen.
std::vector<Finding> investigate(const Tally& tally, const TrialAt& trial_at, Subject& subject,
                                 const Terms& terms, Properties waived,
                                 const std::function<bool()>& interrupted);

}  // namespace nucert::harness
