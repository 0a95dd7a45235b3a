// For one judged step: whose point it reached if it passed, and who is suspected if it failed.
#pragma once

#include "harness/judge/step_judge.h"
#include "harness/model/property.h"

namespace nucert::harness {

// Empty when the tolerance is so wide that the step shows nothing.
Properties properties_reached(StepJudge& judge, const Observation& seen);

Properties suspects_of_wrong_answer(StepJudge& judge, const Observation& seen, Fit fit);

// The special things about a step, any of which may be what sets a fault off.
Properties circumstances(reference::Row row, const Settings& settings);

// Whether plain arithmetic could need the fallback for this draw.
bool is_near_one(const StepJudge& judge, double draw);

}  // namespace nucert::harness
