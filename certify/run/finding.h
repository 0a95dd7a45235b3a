// What a report says of a run's failures.
#pragma once

#include <vector>

#include "harness/deviations/cause.h"
#include "harness/explain/impact.h"
#include "harness/judge/assessment.h"

namespace nucert::harness {

// The failures that are charged to one property.
struct Finding {
  Property property;
  std::uint64_t failing_cases;
  Trial counterexample;
  Failure failure;
  bool excused = false;
};

// The failures that one mistake reproduces, or that none does.
struct MistakeFinding {
  Cause cause;
  Finding example;  // Its failing_cases are those that were examined and had this cause.
  Properties properties;
  Impact impact;
  bool waived = false;
  std::vector<std::string> waivers;  // Together they would excuse it, and nothing else.
  std::string requests;              // For a server: shell commands that send the example.
};

// Adds to the finding of the same property, or of the same mistake, if there is one.
void add_finding(std::vector<Finding>& findings, const Finding& more);
void add_mistake(std::vector<MistakeFinding>& mistakes, const MistakeFinding& more);

void sort_by_importance(std::vector<MistakeFinding>& mistakes);

// What is known of the cause of a finding, in a sentence or two.
std::string diagnosis_of(const Finding& finding, const std::vector<MistakeFinding>& mistakes);

}  // namespace nucert::harness
