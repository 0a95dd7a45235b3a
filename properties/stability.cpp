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

// Where an ulp is about 1, a rounded logsumexp leaves probabilities that sum to anything from 0 to
// many. A cut at either end of top_p then finds every prefix enough, or none.
void coarse_logits(const Slot& slot) {
  slot.recipe = {.length = slot.in_turn<std::uint32_t>({8, 20, 12, 40, 5}),
                 .shape = slot.in_turn({Shape::kGaussian, Shape::kLevels, Shape::kEqual}),
                 .magnitude = Magnitude::kWholeUlps,
                 .threshold = slot.in_turn({Threshold::kLeast, Threshold::kTypical,
                                            Threshold::kLeast, Threshold::kLastBelowOne}),
                 .draws = 4,
                 .input = Input::kLogits,
                 .seed = slot.recipe.seed};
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
      .families = {{"huge-logits", kUsualCounts, FamilySize::kShortRows, huge_logits},
                   {"coarse-logits", {0, 120, 360, 3600}, FamilySize::kFixed, coarse_logits}}};
}

}  // namespace nucert::harness
