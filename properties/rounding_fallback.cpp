// Rounding fallback, as the judge checks it. statements/ states it in RapidCheck.
#include <algorithm>
#include "properties/definitions.h"
#include "reference/plain.h"

namespace nucert::harness {

namespace {

// The case counts if a plain running sum, in the subject's arithmetic, ends at or below a draw.
bool tests_fallback(const Pass& pass) {
  if (pass.check != Check::kStep || pass.step->seen.draws.empty()) return false;
  const StepJudge& judge = pass.step->judge;
  const double draw = *std::max_element(pass.step->seen.draws.begin(), pass.step->seen.draws.end());
  if (!is_near_one(judge, draw)) return false;
  return judge.arithmetic() == Dtype::kF32
             ? reference::PlainStep<float>(judge.given(), judge.settings()).falls_back(draw)
             : reference::PlainStep<double>(judge.given(), judge.settings()).falls_back(draw);
}

void needs_for_fallback(Needs& needs) {
  const Description& subject = needs.terms.subject;
  // At the level distribution a wrong token shows only if some token is left out.
  needs.op(kDrawOps, "sample or generate")
      .tokens(needs.terms.level == Level::kDistribution ? 5 : 3)
      .that(roundoff(subject.arithmetic.value_or(Dtype::kF32)) <= roundoff(Dtype::kF32),
            "needs arithmetic in f32 or f64");
}

void sum_short_of_last_draw(const Slot& slot) {
  slot.recipe.structure = Structure::kFallback;
  slot.recipe.order = slot.in_turn({Order::kDescending, Order::kShuffled});
}

}  // namespace

PropertyRules rounding_fallback() {
  return {.id = Property::kRoundingFallback,
          .kind = PropertyKind::kLaw,
          .statement =
              "When rounding leaves no cumulative value above the draw, the last kept token of the "
              "scan is returned.",
          .specificity = 17,
          .needs = needs_for_fallback,
          .tested_by = tests_fallback,
          .explains =
              [](const Miss& miss) {
                return miss.draw_near_one && miss.symptom != Reply::Kind::kHang &&
                       !(miss.step != nullptr && miss.step->within_rounding);
              },
          .families = {{"sum-short-of-last-draw", kUsualCounts, FamilySize::kShortRows,
                        sum_short_of_last_draw}}};
}

}  // namespace nucert::harness
