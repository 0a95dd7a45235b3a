#include "harness/generate/family.h"

#include <algorithm>

namespace nucert::harness {

bool sees_only_tokens(const Terms& terms) {
  const EnumSet<Op> ops = terms.subject.row_ops();
  return !ops.has(Op::kNucleus) && (terms.level == Level::kDistribution || !ops.has_any(kDrawOps));
}

std::uint32_t length_around_width(std::uint64_t ordinal, int least_power, int powers) {
  const std::uint32_t width = (ordinal / 3 % 2 == 0 ? 2U : 3U)
                              << (least_power - 1 + ordinal / 6 % powers);
  return width - 1 + ordinal % 3;
}

void focus_on_long_row(const Slot& slot) {
  Recipe& recipe = slot.recipe;
  recipe.shape = slot.in_turn({Shape::kSparse, Shape::kGaussian, Shape::kSparse, Shape::kEqual,
                               Shape::kPlateau, Shape::kSparse, Shape::kLevels});
  recipe.magnitude = std::min(recipe.magnitude, Magnitude::kModelLike);
  if (recipe.shape == Shape::kSparse) {
    recipe.order = Order::kHeavyAtEdges;
    recipe.threshold =
        slot.in_turn({Threshold::kNearOne, Threshold::kPastTolerance, Threshold::kInsideTie,
                      Threshold::kTypical, Threshold::kOnBoundary});
  } else if (recipe.threshold == Threshold::kTiny || slot.ordinal % 2 == 1) {
    recipe.threshold = Threshold::kTypical;
  }
  // The first of each kind is plain, and then each option gets its turn.
  const std::uint64_t round = slot.ordinal / 7;
  recipe.top_k = round % 3 == 1;
  if (round == 0) recipe.masking = Masking::kNone;
  if (round % 3 == 2) {
    recipe.temperature = slot.in_turn({TemperatureKind::kTempered, TemperatureKind::kNone,
                                       TemperatureKind::kTempered, TemperatureKind::kGreedy});
    recipe.masking = slot.in_turn({Masking::kNone, Masking::kMost, Masking::kEnds});
  }
  recipe.draws = slot.ordinal % 4 == 1 ? 96 : 8;
}

void focus_on_spread(Recipe& recipe, Structure structure, std::uint32_t draws) {
  recipe.structure = structure;
  recipe.draws = draws;
  recipe.length = std::clamp(recipe.length, 3U, 12U);
  recipe.magnitude = std::min(recipe.magnitude, Magnitude::kModelLike);
  if (recipe.shape == Shape::kExtremes || recipe.shape == Shape::kPlateau)
    recipe.shape = Shape::kGaussian;
  recipe.threshold = recipe.threshold < Threshold::kOnBoundary  ? Threshold::kMidToken
                     : recipe.threshold < Threshold::kInsideTie ? Threshold::kTypical
                                                                : Threshold::kOne;
}

void focus_on_scenario(const Slot& slot, ScenarioRecipe scenario) {
  // A grammar's bitmask has words of 32 tokens, and a kernel has blocks of 1,024 or 8,192. Real IDs
  // go beyond 16 bits.
  const std::uint64_t ordinal = slot.ordinal;
  const bool cheap = scenario.aim == ScenarioRecipe::Aim::kAny;
  const std::uint32_t length = cheap && ordinal % 100 == 50  ? 70001
                               : cheap && ordinal % 50 == 25 ? 8200
                               : cheap && ordinal % 25 == 12 ? 1031
                               : ordinal % 6 == 5            ? 33 + ordinal % 67
                                                             : 4 + ordinal % 5;
  slot.recipe = {.structure = Structure::kScenario,
                 .length = length,
                 .seed = slot.recipe.seed,
                 .scenario = std::move(scenario)};
}

void focus_on_counted_scenario(const Slot& slot) {
  focus_on_scenario(slot, {.aim = ScenarioRecipe::Aim::kCounts});
  // The test sees a bias of about 7 / sqrt(draws). Most faults have a large one on some tables, so
  // many tables get fewer tokens.
  constexpr std::array<std::uint32_t, 4> kMostAtEffort = {800, 6400, 16000, 40000};
  const std::uint32_t most = kMostAtEffort.at(static_cast<std::size_t>(slot.effort));
  slot.recipe.draws = slot.ordinal % 8 == 0 ? most : most / 4;
  slot.recipe.scenario.features.add_if(Feature::kUnseeded, slot.ordinal % 4 == 1);
  slot.recipe.scenario.features.add_if(Feature::kGrammar, slot.ordinal % 4 == 2);
}

void focus_on_link(const Slot& slot, Link link) {
  Recipe& recipe = slot.recipe;
  recipe.links.add(link);
  if (reference::is_edit(link) || link == Link::kTemperature) recipe.input = Input::kLogits;
  // Half stay as they come. The rest are plain, with the link alone, where it shows most clearly.
  if (slot.ordinal % 2 == 1) return;
  recipe.links = {link};
  recipe.top_k = false;
  recipe.temperature = TemperatureKind::kNone;
  recipe.masking = Masking::kNone;
  recipe.shape = slot.ordinal % 8 == 0 ? Shape::kLevels : Shape::kGaussian;
  recipe.magnitude = Magnitude::kSmall;
  recipe.length = std::clamp(recipe.length, 3U, 8U);
  const bool cut = link == Link::kTopK || link == Link::kMinP;
  const bool has_sets = slot.terms.subject.ops.has(Op::kNucleus);
  recipe.threshold = cut                                 ? Threshold::kOne
                     : has_sets && slot.ordinal % 4 == 0 ? Threshold::kPastTolerance
                                                         : Threshold::kMidToken;
  // A change of weights shows only in frequencies, and it takes some hundreds of tokens.
  if (sees_only_tokens(slot.terms)) recipe.draws = cut ? 96 : 640;
}

}  // namespace nucert::harness
