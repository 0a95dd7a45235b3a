// The top-k link.
#include "properties/definitions.h"

namespace nucert::harness {

namespace {

// A fixed k cuts only a row that is longer.
void lengthen_past_least_k(const Slot& slot) {
  const double least = slot.terms.subject.range(Link::kTopK).least;
  if (least > 1) slot.recipe.length += static_cast<std::uint32_t>(std::min(2 * least, 4096.0));
}

void top_k_rows(const Slot& slot) {
  focus_on_link(slot, Link::kTopK);
  lengthen_past_least_k(slot);
  if (slot.ordinal % 3 != 0) return;
  slot.recipe.shape = Shape::kLevels;
  slot.recipe.draws = slot.ordinal % 2 == 0 ? 320 : 20;
}

// The edge of top-k inside a tie, with no cut after it. Where only random tokens show, it takes
// this many to tell that one of a few was left out.
void top_k_inside_tie(const Slot& slot) {
  focus_on_spread(slot.recipe, Structure::kStep, 640);
  slot.recipe.shape = slot.in_turn({Shape::kLevels, Shape::kLevels, Shape::kEqual});
  slot.recipe.length = slot.in_turn({6, 8, 7, 12, 10});
  slot.recipe.top_k = slot.recipe.top_k_inside_tie = true;
  slot.recipe.threshold = Threshold::kOne;
  lengthen_past_least_k(slot);
}

}  // namespace

PropertyRules top_k() {
  return {
      .id = Property::kTopK,
      .kind = PropertyKind::kCircumstance,
      .statement = "Top-k keeps exactly the first k tokens, and later links work on those.",
      .specificity = 12,
      .least_cases = kLeastExposingCases,
      .needs = [](Needs& needs) { needs.link(Link::kTopK); },
      .tested_by = link_matters<Link::kTopK>,
      .explains = link_was_on<Link::kTopK>,
      .remove = remove_link<Link::kTopK>,
      .families = {{"top-k-rows", kUsualCounts, FamilySize::kShortRows, top_k_rows},
                   {"top-k-inside-tie", {2, 16, 80, 800}, FamilySize::kFixed, top_k_inside_tie}}};
}

}  // namespace nucert::harness
