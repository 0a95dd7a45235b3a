// Puts a run's tally into its report. The verdict is then settled.
#pragma once

#include "certify/run/report.h"
#include "certify/run/trials.h"

namespace nucert::harness {

// Excused failures become findings as they were seen, since the user knows of them already.
void record(Report& report, const Tally& tally, const Plan& plan);

}  // namespace nucert::harness
