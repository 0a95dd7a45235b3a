// A request gets what it would get alone, whatever else comes and goes in the engine's batch.
#include "harness/model/scenario_rules.h"
#include "properties/definitions.h"

namespace nucert::harness {

namespace {

void keep_one_request(Case& request) {
  if (request.op == Op::kScenario) request.scenario = request.scenario.alone(0);
}

// Requests are counted together, so a bias from drafts would seem to need their company too.
bool explained_by_company(const Miss& miss) {
  return in_scenario_where(miss, has_company) &&
         !(miss.check == Check::kFrequencies && miss.in_scenario->scenario.draft_tokens > 0);
}

template <ScenarioRecipe::Aim kAim>
void aimed_scenarios(const Slot& slot) {
  focus_on_scenario(slot, {.aim = kAim});
}

void repeated_tokens(const Slot& slot) {
  focus_on_scenario(slot, {.aim = ScenarioRecipe::Aim::kRepeats});
  slot.recipe.length = 2;
  slot.recipe.links = {
      slot.in_turn({Link::kFrequencyPenalty, Link::kPresencePenalty, Link::kRepetitionPenalty})};
}

}  // namespace

PropertyRules request_independence() {
  using enum ScenarioRecipe::Aim;
  constexpr FamilySize kSize = FamilySize::kScenarios;
  return {.id = Property::kRequestIndependence,
          .kind = PropertyKind::kCircumstance,
          .statement =
              "Each request follows its own settings, history and seed, whatever else is "
              "added, removed or preempted.",
          .specificity = 27,
          .needs = [](Needs& needs) { needs.scenarios(); },
          .tested_by = passes<Check::kAmongOthers>,
          .explains = explained_by_company,
          .remove = keep_one_request,
          .families = {
              {"churning-batches", {60, 800, 4000, 40000}, kSize, aimed_scenarios<kAny>},
              {"seeds-under-two-scripts", {10, 160, 800, 8000}, kSize, aimed_scenarios<kSeeds>},
              {"crowded-batches", {1, 14, 70, 700}, kSize, aimed_scenarios<kCrowd>},
              {"long-requests", {0, 24, 120, 1200}, kSize, aimed_scenarios<kLong>},
              {"repeated-tokens", {0, 9, 36, 360}, kSize, repeated_tokens},
              {"preempted-requests",
               {1, 30, 150, 1500},
               kSize,
               aimed_scenarios<kPreempted>,
               [](const Terms& terms) { return terms.has(Feature::kPreemption); }}}};
}

}  // namespace nucert::harness
