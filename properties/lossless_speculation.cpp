// Drafts change nothing that a request gets: not its distribution, its penalties, its masks, its
// stops or its log-probabilities. Every other check applies under drafts, so this has none.
#include "properties/definitions.h"

namespace nucert::harness {

namespace {

bool has_drafts(const Scenario& scenario) { return scenario.draft_tokens > 0; }
bool takes_drafts(const Terms& terms) { return terms.has(Feature::kDrafts); }

void remove_drafts(Case& request) {
  request.scenario.draft_tokens = 0;
  request.scenario.draft_rows.clear();
}

// A stop, a limit, a penalty or a mask falls among the drafts of a step.
void drafted_requests(const Slot& slot) {
  focus_on_scenario(slot, {.features = {Feature::kDrafts}, .stops = slot.ordinal % 3 == 0});
}

// A wrong rule for accepting or recovering gives only tokens that could have come, so they are
// counted.
void counted_drafts(const Slot& slot) {
  focus_on_counted_scenario(slot);
  slot.recipe.scenario.features.add(Feature::kDrafts);
  // A step's last token comes from no draft, which thins a bias out. So more counts are long.
  if (slot.ordinal % 8 == 4) slot.recipe.draws *= 4;
}

// A step that is rejected late has used random numbers that the next must not use again. That ties
// a token to the one before it, and the more so the more drafts a step has. A tie of 0.1, after a
// token that comes a third of the time, takes 3 * (7 / 0.1)^2 = 14,700 tokens to see.
void long_steps(const Slot& slot) {
  focus_on_scenario(
      slot,
      {.aim = ScenarioRecipe::Aim::kCounts, .features = {Feature::kDrafts}, .long_steps = true});
  slot.recipe.draws = 16000;
}

// A server's draft model is its own.
bool takes_any_drafts(const Terms& terms) {
  return takes_drafts(terms) && terms.subject.tables == nullptr;
}

// Few steps get as far as their later drafts by chance, so these are led there. A count of 500
// sees a bias of 0.3, and a draft that is not verified makes one of 0.7.
void late_drafts(const Slot& slot) {
  focus_on_scenario(slot, {.aim = ScenarioRecipe::Aim::kLateDraft});
  slot.recipe.length = slot.in_turn<std::uint32_t>({7, 0, 3, 2, 4});
  slot.recipe.draws = slot.effort > Effort::kQuick ? 4000 : 500;
}

}  // namespace

PropertyRules lossless_speculation() {
  constexpr FamilySize kSize = FamilySize::kScenarios;
  return {.id = Property::kLosslessSpeculation,
          .kind = PropertyKind::kCircumstance,
          .statement = "With drafts, each request still follows every other law.",
          .specificity = 26,
          .least_draws = kLeastFrequencyDraws,
          .needs = [](Needs& needs) { needs.scenarios().feature(Feature::kDrafts); },
          .tested_by = passes<Check::kDrafted>,
          .explains = [](const Miss& miss) { return in_scenario_where(miss, has_drafts); },
          .remove = remove_drafts,
          .families =
              {{"drafted-requests", {24, 300, 1500, 15000}, kSize, drafted_requests, takes_drafts},
               {"counted-drafts", {2, 40, 100, 400}, kSize, counted_drafts, takes_drafts},
               {"long-steps", {0, 3, 8, 60}, kSize, long_steps, takes_any_drafts},
               {"late-drafts", {0, 4, 5, 15}, kSize, late_drafts, takes_drafts}}};
}

}  // namespace nucert::harness
