// Whether the row that a filter returns stands for the final distribution.
#pragma once

#include "harness/judge/log_probability.h"

namespace nucert::harness {

// A token that stays may be too light to show in the row, as when a low temperature follows the
// cut. This adds those that the nucleus needs to the sorted IDs.
std::vector<Id> with_vanished(const StepJudge& judge, const ReturnedRow& returned,
                              std::vector<Id> kept);

// The values are held to the set that the subject says it kept, which is judged elsewhere.
NumbersResult check_returned_values(const StepJudge& judge, const ReturnedRow& returned,
                                    std::span<const Id> kept);

}  // namespace nucert::harness
