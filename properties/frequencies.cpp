// Tokens come as often as they should. harness/judge/statistics.h bounds the false alarms.
#include "properties/definitions.h"

namespace nucert::harness {

namespace {

void needs(Needs& needs) {
  if (!Needs(needs.terms).many_tokens(Op::kSample, Op::kGenerate).unmet()) return;
  needs.op(kDrawOps | kSeededOps, "sample, generate or one of their seeded forms")
      .many_tokens(Op::kSampleSeeded, Op::kGenerateSeeded);
}

// A few rows with many draws, for a small bias.
void many_draws(const Slot& slot) {
  focus_on_spread(slot.recipe, Structure::kFrequencies,
                  slot.effort <= Effort::kQuick      ? 40000
                  : slot.effort == Effort::kStandard ? 200000
                                                     : 800000);
  slot.recipe.shape = slot.in_turn({Shape::kGaussian, Shape::kDecay, Shape::kGaussian});
  slot.recipe.length = slot.in_turn({4, 16, 7});
  if (slot.recipe.shape == Shape::kDecay) slot.recipe.threshold = Threshold::kOne;
}

// Many rows with fewer, for a bias that only some rows have.
void many_rows(const Slot& slot) {
  focus_on_spread(slot.recipe, Structure::kFrequencies, slot.effort == Effort::kSmoke ? 400 : 3000);
  if (slot.ordinal % 3 == 1) slot.recipe.temperature = TemperatureKind::kTempered;
}

// A tail of many rare tokens, which too few random bits never reach.
void many_rare_tokens(const Slot& slot) {
  focus_on_spread(slot.recipe, Structure::kFrequencies, 0);
  slot.recipe.shape = Shape::kPlateau;
  slot.recipe.threshold = Threshold::kOne;
  slot.recipe.top_k = false;
  slot.recipe.links = {};
  slot.recipe.length = slot.in_turn({100, 400, 40, 1500, 200});
  slot.recipe.draws = (slot.effort <= Effort::kQuick ? 400000 : 1500000) / slot.recipe.length;
}

// Tokens so rare that a coarse draw, or clamped noise, passes over them.
void very_rare_tokens(const Slot& slot) {
  slot.recipe = {.structure = Structure::kTail,
                 .length = 64,
                 .shape = Shape::kDecay,
                 .threshold = Threshold::kOne,
                 .draws = 160000,
                 .seed = slot.recipe.seed};
}

}  // namespace

PropertyRules frequencies() {
  return {
      .id = Property::kFrequencies,
      .kind = PropertyKind::kLaw,
      .statement = "Random tokens come in proportion to their probability within the nucleus.",
      .specificity = 2,
      .least_cases = 1,
      .least_draws = kLeastFrequencyDraws,
      .needs = needs,
      .tested_by = passes<Check::kFrequencies>,
      // Slightly wrong probabilities also change how often tokens coincide.
      .explains =
          [](const Miss& miss) { return miss.check == Check::kFrequencies || miss.near_true_rate; },
      .families = {{"many-draws", {0, 1, 3, 12}, FamilySize::kFixed, many_draws},
                   {"many-rows", {2, 10, 40, 400}, FamilySize::kFixed, many_rows},
                   {"many-rare-tokens", {0, 2, 10, 100}, FamilySize::kFixed, many_rare_tokens},
                   {"very-rare-tokens", {0, 0, 1, 4}, FamilySize::kFixed, very_rare_tokens},
                   {"counted-requests",
                    {2, 24, 60, 240},
                    FamilySize::kScenarios,
                    focus_on_counted_scenario}}};
}

}  // namespace nucert::harness
