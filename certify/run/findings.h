// Turns the failures of a run into findings: diagnosed, charged to a property, re-run, and shrunk.
#pragma once

#include <functional>
#include <vector>

#include "certify/run/tally.h"
#include "harness/diagnose/mistake.h"
#include "properties/properties.h"

namespace nucert::harness {

// The failures that are charged to one property.
struct Finding {
  Property property;
  std::uint64_t failing_cases;
  Trial counterexample;
  Failure failure;
  bool excused = false;  // Mistakes that are waived reproduce every one of them.
};

// The failures that one mistake reproduces, or that none does.
struct MistakeFinding {
  Cause cause;
  Finding example;  // Its failing_cases are those that were examined and had this cause.
  Properties properties;
  Impact impact;
  bool waived = false;
};

struct Investigation {
  std::vector<Finding> findings;
  std::vector<MistakeFinding> mistakes;  // The one that matters most comes first.
  std::uint64_t examined = 0;            // Failures that were run again for a diagnosis.
};

// The trial with this number, if there is one and the subject can take it.
using TrialAt = std::function<std::optional<Trial>(std::uint64_t)>;

// How long the subject took to start, and the run to be sent. They say what is worth asking now.
struct Costs {
  double start_seconds = 0;
  double run_seconds = 0;
};

struct Inquiry {
  TrialAt trial_at;
  Subject& subject;
  const Terms& terms;
  Properties waived;
  Mistakes waived_mistakes;
  Costs costs;
  std::function<std::vector<Values>()> real_rows;
  // Once it says so, the subject is left alone and findings stay as they were seen.
  std::function<bool()> interrupted;

  bool starts_slowly() const;
  std::optional<Trial> trial_of(std::uint64_t index, bool is_variant) const;
};

// Charges the fewest properties that explain every failure, and names the mistakes behind them.
// What a waived mistake excuses is added to `counts`.
Investigation investigate(const Tally& tally, const Inquiry& inquiry, Counts& counts);

void sort_by_importance(std::vector<MistakeFinding>& mistakes);

}  // namespace nucert::harness
