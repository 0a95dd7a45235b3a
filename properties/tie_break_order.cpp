// Tie-break order, as the judge checks it. statements/ states it in RapidCheck.
#include "properties/definitions.h"

namespace nucert::harness {

namespace {

// The case counts if the cut is inside a tie, and keeping the larger IDs would have failed it.
bool tests_tie_break(const Pass& pass) {
  if (pass.check != Check::kStep) return false;
  PassedStep& step = *pass.step;
  const RankedRow& row = step.judge.row();
  const std::size_t size = step.sizes.most;
  if (size >= row.size() || row.value(size - 1) != row.value(size)) return false;
  std::vector<Id> kept(row.ranking.data(), row.ranking.data() + size);
  std::size_t from_end = row.tie_end(size);
  for (std::size_t place = 0; place < size; ++place) {
    if (row.value(place) == row.value(size)) kept[place] = row.ranking[--from_end];
  }
  return step.exposes(kept);
}

void cut_inside_tie(const Slot& slot) {
  slot.recipe.shape = slot.in_turn({Shape::kLevels, Shape::kEqual, Shape::kLevels, Shape::kNearTies,
                                    Shape::kSparse, Shape::kLevels, Shape::kPlateau});
  slot.recipe.threshold = Threshold::kInsideTie;
  // Sorts commonly stay stable up to 16 or 32 elements, where they switch to insertion.
  slot.recipe.length += slot.ordinal % 5 == 0 ? 30 : 1;
}

}  // namespace

PropertyRules tie_break_order() {
  return {.id = Property::kTieBreakOrder,
          .kind = PropertyKind::kLaw,
          .statement = "Of tokens with equal logits, the smaller ID ranks first.",
          .specificity = 7,
          .least_cases = kLeastExposingCases,
          .needs =
              [](Needs& needs) {
                needs.steps()
                    .no(Departure::kAnyTie)
                    .no(Departure::kUnstableTies)
                    .no(Departure::kTopPKeepsTies)
                    .link(Link::kTopP);
              },
          .tested_by = tests_tie_break,
          .explains =
              [](const Miss& miss) {
                return miss.check == Check::kStep && miss.step->fits_with(Departure::kAnyTie);
              },
          // Ties are worth sending even where any order is allowed, since the count must still be
          // right.
          .families = {{"cut-inside-tie",
                        {24, 300, 2000, 20000},
                        FamilySize::kShortRows,
                        cut_inside_tie,
                        always}}};
}

}  // namespace nucert::harness
