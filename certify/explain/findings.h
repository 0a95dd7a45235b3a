// Turns the failures that stand into findings: diagnosed, charged to a property, re-run, and
// shrunk. This has clocks and budgets, so it only reads the tally, and cannot change the verdict.
#pragma once

#include <functional>
#include <vector>

#include "certify/run/finding.h"
#include "certify/run/trials.h"

namespace nucert::harness {

struct Investigation {
  std::vector<Finding> findings;
  std::vector<MistakeFinding> mistakes;
  std::uint64_t examined = 0;  // Failing cases that were sent again, to diagnose.
};

// How long the subject took to start, and the run to be sent. They say what is worth asking now.
struct Costs {
  double start_seconds = 0;
  double run_seconds = 0;
};

struct Inquiry {
  const Plan& plan;
  Subject& subject;
  const Waivers& waivers;
  Costs costs;
  // Once it says so, the subject is left alone and findings stay as they were seen.
  std::function<bool()> interrupted;

  bool starts_slowly() const;
  // Empty if the plan has no such trial, or the subject cannot take it.
  Trial trial(TrialAt at) const { return trial_at(at, plan, waivers).value_or(Trial()); }
};

// Charges the fewest properties that explain every failure, and names the mistakes behind them.
Investigation investigate(const Tally& tally, const Inquiry& inquiry);

}  // namespace nucert::harness
