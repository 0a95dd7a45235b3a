// Sends a share of a plan's trials to a subject, and tallies what comes back.
#pragma once

#include <cstdint>
#include <functional>

#include "certify/run/plan.h"
#include "certify/run/tally.h"
#include "harness/deviations/waivers.h"

namespace nucert::harness {

// Trials first, first + stride, and so on.
struct Slice {
  std::uint64_t first = 0;
  std::uint64_t stride = 1;
};

struct TrialOptions {
  std::vector<std::string> waivers;  // From checked_waiver().
  bool fail_fast = false;
  // Called with each trial that is about to be sent; returning false ends the run.
  std::function<bool(const Trial&)> proceed;
};

Tally run_trials(const Plan& plan, Subject& subject, Slice slice, const TrialOptions& options);

// Nothing if the plan has no such trial, or the subject cannot take it.
std::optional<Trial> trial_at(TrialAt at, const Plan& plan, const Waivers& waivers);

}  // namespace nucert::harness
