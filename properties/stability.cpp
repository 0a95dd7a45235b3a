// The contract holds for logits of any magnitude.
#include <algorithm>
#include <cmath>
#include "properties/definitions.h"

namespace nucert::harness {

namespace {

// Models stay under this, and at the usual temperature of 0.7 float32's exp overflows from 62 on.
constexpr double kHugeLogit = 64;

bool is_huge(reference::Row row, Input input) {
  return input == Input::kLogits && !row.empty() &&
         std::abs(*std::max_element(row.begin(), row.end())) >= kHugeLogit;
}

void subtract_maximum(Case& request) {
  for (Values& row : request.rows) {
    if (!is_huge(row, request.settings.input)) continue;
    const double top = *std::max_element(row.begin(), row.end());
    for (double& logit : row)
      logit = std::isinf(logit) ? logit : std::max(logit - top, -kHugeLogit);
  }
}

void huge_logits(const Slot& slot) {
  slot.recipe.magnitude = slot.in_turn({Magnitude::kOverflowing, Magnitude::kVast});
  slot.recipe.input = Input::kLogits;
}

}  // namespace

PropertyRules stability() {
  return {
      .id = Property::kStability,
      .kind = PropertyKind::kCircumstance,
      .statement = "The contract holds for logits of large magnitude.",
      .specificity = 8,
      .needs =
          [](Needs& needs) {
            const Description& subject = needs.terms.subject;
            needs.logits()
                .that(subject.max_logit >= kHugeLogit, "needs a max_logit of 64")
                .that(roundoff(subject.arithmetic.value_or(Dtype::kF32)) <= roundoff(Dtype::kF32),
                      "needs arithmetic in f32 or f64");
          },
      .tested_by =
          [](const Pass& pass) {
            return pass.check == Check::kStep &&
                   is_huge(pass.step->judge.given(), pass.step->judge.settings().input);
          },
      .explains =
          [](const Miss& miss) {
            return happened_where(
                miss, [&](const Values& row) { return is_huge(row, miss.request.settings.input); });
          },
      .remove = subtract_maximum,
      .families = {{"huge-logits", kUsualCounts, FamilySize::kShortRows, huge_logits}}};
}

}  // namespace nucert::harness
