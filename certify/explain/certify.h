// From a run's tally to its whole report.
#pragma once

#include "certify/explain/findings.h"
#include "certify/run/verdict.h"

namespace nucert::harness {

// Records the tally, which settles the verdict, and then explains the failures that stand.
void conclude(Report& report, const Tally& tally, const Plan& plan, Subject& subject,
              const std::function<bool()>& interrupted = {}, Costs costs = {});

// A whole certification in this process, for GoogleTest and the catalogue.
Report certify(Subject& subject, const Terms& terms, Effort effort, std::uint64_t seed,
               const TrialOptions& options = {}, Material material = {});

}  // namespace nucert::harness
