// The definition of each property, and what the definitions share. Only this folder includes it.
#pragma once

#include "harness/judge/failed_step.h"
#include "harness/judge/passed_step.h"
#include "harness/judge/property_rules.h"

namespace nucert::harness {

#define NUCERT_DECLARATION(enumerator, definition) PropertyRules definition();
NUCERT_PROPERTIES(NUCERT_DECLARATION)
#undef NUCERT_DECLARATION

using PropertyKind = PropertyRules::Kind;
using FamilySize = Family::Size;

// The test sees a bias of about 6.6 / sqrt(draws), which is 0.047 at this many.
inline constexpr std::uint64_t kLeastFrequencyDraws = 20000;

// For a property that stands or falls with one check.
template <Check kCheck>
bool passes(const Pass& pass) {
  return pass.check == kCheck;
}
template <Check kCheck>
bool misses(const Miss& miss) {
  return miss.check == kCheck;
}

// For a circumstance: any wrong answer or lost reply on such a row may be down to it. A hang is
// always reported as a hang.
template <class IsPresent>
bool happened_where(const Miss& miss, const IsPresent& is_present) {
  return miss.symptom != Reply::Kind::kHang &&
         std::any_of(miss.rows.begin(), miss.rows.end(),
                     [&](const Values& row) { return is_present(row); });
}

// Likewise for a circumstance of a whole scenario.
inline bool in_scenario_where(const Miss& miss, bool (*is_present)(const Scenario&)) {
  return miss.in_scenario != nullptr && miss.symptom != Reply::Kind::kHang &&
         is_present(miss.in_scenario->scenario);
}

// The three parts of a property that says "this link is applied rightly".
template <Link kLink>
bool link_matters(const Pass& pass) {
  return pass.check == Check::kStep && pass.step->exposes_without(kLink);
}
template <Link kLink>
bool link_was_on(const Miss& miss) {
  return happened_where(
      miss, [&](const Values&) { return reference::is_on(kLink, miss.request.settings); });
}
template <Link kLink>
void remove_link(Case& request) {
  reference::turn_off(kLink, request.settings);
  for (ScenarioRequest& one : request.scenario.requests) reference::turn_off(kLink, one.settings);
}

}  // namespace nucert::harness
