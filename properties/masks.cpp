// The contract holds for rows with masked tokens.
#include <algorithm>
#include <cmath>
#include "properties/definitions.h"

namespace nucert::harness {

namespace {

bool has_masks(reference::Row row, Input input) {
  return std::find(row.begin(), row.end(), reference::mask_value(input)) != row.end();
}

// A masked token becomes one that is merely too light to matter.
void unmask(Case& request) {
  const bool logits = request.settings.input == Input::kLogits;
  for (Values& row : request.rows) {
    const double top = row.empty() ? 0 : *std::max_element(row.begin(), row.end());
    std::replace(
        row.begin(), row.end(), reference::mask_value(request.settings.input),
        logits ? top - 50 * (1 + request.settings.temperature) : smallest_positive(request.dtype));
  }
}

void masked_rows(const Slot& slot) {
  slot.recipe.masking = slot.in_turn(
      {Masking::kFew, Masking::kMost, Masking::kEnds, Masking::kFew, Masking::kAllButOne});
  if (slot.ordinal % 3 == 0) slot.recipe.threshold = Threshold::kOne;
  if (slot.ordinal % 7 == 0) slot.recipe.magnitude = Magnitude::kVast;
}

}  // namespace

PropertyRules masks() {
  return {.id = Property::kMasks,
          .kind = PropertyKind::kCircumstance,
          .statement = "A masked token is never ranked or drawn, and changes nothing else.",
          .specificity = 11,
          .needs = [](Needs& needs) { needs.feature(Feature::kMasks).tokens(2); },
          .tested_by =
              [](const Pass& pass) {
                return pass.check == Check::kStep &&
                       has_masks(pass.step->judge.given(), pass.step->judge.settings().input);
              },
          .explains =
              [](const Miss& miss) {
                return happened_where(miss, [&](const Values& row) {
                  return has_masks(row, miss.request.settings.input);
                });
              },
          .remove = unmask,
          .families = {{"masked-rows", kUsualCounts, FamilySize::kShortRows, masked_rows}}};
}

}  // namespace nucert::harness
