// Sends a share of a plan's trials to a subject, and tallies what comes back.
#pragma once

#include <cstdint>
#include <functional>

#include "certify/run/plan.h"
#include "harness/diagnose/mistake.h"

namespace nucert::harness {

// Trials first, first + stride, and so on.
struct Slice {
  std::uint64_t first = 0;
  std::uint64_t stride = 1;
};

struct TrialOptions {
  Properties waived;
  bool fail_fast = false;
  // Called with each trial that is about to be sent; returning false ends the run.
  std::function<bool(const Trial&)> proceed;
  // Only a whole run shows which failures these excuse, so with any, it does not fail fast.
  Mistakes waived_mistakes;
};

Tally run_trials(const Plan& plan, Subject& subject, Slice slice, const TrialOptions& options);

}  // namespace nucert::harness
