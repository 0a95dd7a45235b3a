// Judges the reply to a scenario by the laws of docs/scenarios.md.
#pragma once

#include <span>

#include "harness/judge/trial_record.h"

namespace nucert::harness {

// Returns whether the reply had the right form, and no failure in it stands. The trial has so many
// `cases`, which share its chance of a false alarm.
bool check_scenario(const Exchange& whole, std::size_t cases, TrialRecord& record);

// For scenarios that passed that check: equal requests with one seed must have got equal tokens.
void compare_seeded_requests(std::span<const Exchange> scenarios, TrialRecord& record);

}  // namespace nucert::harness
