// A whole certification in this process, for GoogleTest and the catalogue.
#pragma once

#include "certify/run/report.h"
#include "certify/run/trials.h"

namespace nucert::harness {

// Investigates a tally's failures, and completes the report with the result.
void conclude(Report& report, const Tally& tally, const Plan& plan, Subject& subject,
              const std::function<bool()>& interrupted = {}, Costs costs = {});

Report certify(Subject& subject, const Terms& terms, Effort effort, std::uint64_t seed,
               const TrialOptions& options = {}, Material material = {});

}  // namespace nucert::harness
