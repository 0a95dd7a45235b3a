// Whether the row that a filter returns stands for the final distribution.
#pragma once

#include "harness/judge/log_probability.h"

namespace nucert::harness {

// The values are held to the set that the subject says it kept, which is judged elsewhere.
NumbersResult check_returned_values(const StepJudge& judge, const ReturnedRow& returned,
                                    std::span<const Id> kept);

}  // namespace nucert::harness
