// The min-p link. harness/links/min_p.cpp aims it, and derives its tolerance.
#include "properties/definitions.h"

namespace nucert::harness {

namespace {

// On and beside true ratios. Every fourth has a temperature, and every fourth a top-p.
void min_p_rows(const Slot& slot) {
  focus_on_link(slot, Link::kMinP);
  if (slot.ordinal % 4 == 1) slot.recipe.temperature = TemperatureKind::kTempered;
  if (slot.ordinal % 4 == 3) slot.recipe.threshold = Threshold::kMidToken;
  if (slot.ordinal % 8 == 5) slot.recipe.threshold = Threshold::kOne;
}

// Only tokens that are tied with the best have a ratio that nothing rounds, so only they can tell
// >= from >.
void tied_with_best(const Slot& slot) {
  focus_on_spread(slot.recipe, Structure::kStep, 64);
  slot.recipe.shape = slot.in_turn({Shape::kEqual, Shape::kLevels});
  slot.recipe.links = {Link::kMinP};
  slot.recipe.threshold = Threshold::kOne;
}

// Engines send all three cuts at once, and often have one kernel for that.
void among_all_cuts(const Slot& slot) {
  slot.recipe = {.length = slot.in_turn<std::uint32_t>({6, 9, 14}),
                 .top_k = true,
                 .threshold = Threshold::kEveryday,
                 .draws = 96,
                 .seed = slot.recipe.seed,
                 .links = {Link::kMinP}};
}

// A kernel finds the largest probability block by block, so it must be sought in every block.
void min_p_on_long_rows(const Slot& slot) {
  slot.recipe = {
      .length = slot.in_turn<std::uint32_t>({2049, 4097, 9000, 1500, 50257, 20000, 128256}),
      .shape = Shape::kSparse,
      .order = slot.in_turn({Order::kShuffled, Order::kHeavyAtEdges, Order::kAscending}),
      .threshold =
          slot.in_turn({Threshold::kOne, Threshold::kOne, Threshold::kEveryday, Threshold::kOne}),
      .draws = 64,
      .seed = slot.recipe.seed,
      .links = {Link::kMinP}};
}

}  // namespace

PropertyRules min_p() {
  return {
      .id = Property::kMinP,
      .kind = PropertyKind::kCircumstance,
      .statement = "Min-p keeps each token whose probability is at least min_p times the largest.",
      .specificity = 14,
      .least_cases = kLeastExposingCases,
      .needs = [](Needs& needs) { needs.link(Link::kMinP); },
      .tested_by = link_matters<Link::kMinP>,
      .explains = link_was_on<Link::kMinP>,
      .remove = remove_link<Link::kMinP>,
      .families = {
          {"min-p-rows", {16, 400, 1500, 15000}, FamilySize::kShortRows, min_p_rows},
          {"tied-with-best", {2, 40, 120, 1200}, FamilySize::kFixed, tied_with_best},
          {"min-p-among-all-cuts", {3, 60, 200, 2000}, FamilySize::kFixed, among_all_cuts},
          {"min-p-on-long-rows", {0, 14, 42, 420}, FamilySize::kFixed, min_p_on_long_rows}}};
}

}  // namespace nucert::harness
