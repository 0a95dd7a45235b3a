// Input that the contract refuses is refused.
#include "properties/definitions.h"

namespace nucert::harness {

namespace {

// One invalid number in a row, a setting or a draw. A few are far into a long row.
void invalid_requests(const Slot& slot) {
  slot.recipe.structure = Structure::kInvalid;
  if (slot.ordinal % 100 == 1) slot.recipe.length = length_around_width(slot.ordinal / 20, 7, 7);
}

}  // namespace

PropertyRules validation() {
  return {
      .id = Property::kValidation,
      .kind = PropertyKind::kLaw,
      .statement = "Invalid input is answered with an error.",
      .specificity = 30,
      .needs = [](Needs& needs) { needs.feature(Feature::kValidation); },
      .tested_by = passes<Check::kRefusal>,
      .explains = misses<Check::kRefusal>,
      .families = {{"invalid-requests", kUsualCounts, FamilySize::kShortRows, invalid_requests}}};
}

}  // namespace nucert::harness
