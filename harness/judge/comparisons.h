// Compares the answers to equal requests: alone and in batches, twice in a row, and after others.
#pragma once

#include "harness/judge/trial_record.h"

namespace nucert::harness {

// Each answer is right by itself, or excused.
void compare_answers(std::span<const Exchange> answered, TrialRecord& record);

}  // namespace nucert::harness
