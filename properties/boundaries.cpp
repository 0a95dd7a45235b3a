// Which side of a boundary the threshold and the draw belong to.
#include <algorithm>
#include <cmath>
#include "properties/definitions.h"

namespace nucert::harness {

namespace {

void needs_for_threshold(Needs& needs) {
  needs.no(Departure::kStrictThreshold).link(Link::kTopP).unrounded_rows();
  needs.that(needs.terms.subject.range(Link::kTopP).has(0.5),
             "needs a range of top_p that holds 0.5");
  // The rows on which nothing rounds are all ties, and keeping those hides a strict comparison.
  if (needs.terms.level != Level::kExact) needs.no(Departure::kTopPKeepsTies);
  // So does a choice among them, unless it is a fixed one and several tokens show it together.
  const EnumSet<Op> ops = needs.terms.subject.row_ops();
  if (!ops.has(Op::kNucleus)) needs.no(Departure::kUnstableTies);
  if (ops == EnumSet{Op::kGenerate}) needs.no(Departure::kAnyTie);
}

void needs_for_strict_draw(Needs& needs) {
  needs.mapped_draws().unrounded_rows();
  // The rows on which nothing rounds are all ties, and a rank scan may take those in any order.
  if (needs.terms.level != Level::kExact && !needs.terms.subject.scans.has(Scan::kId))
    needs.no(Departure::kAnyTie).no(Departure::kUnstableTies);
}

bool has_draw_on_boundary(StepJudge& judge, const Observation& seen) {
  // The aimed draws come first.
  const auto draws = seen.draws.first(std::min<std::size_t>(seen.draws.size(), 24));
  return seen.kind == Observation::Kind::kDraws &&
         std::any_of(draws.begin(), draws.end(),
                     [&](double draw) { return draw_is_on_boundary(judge, draw); });
}

// The case counts if giving each draw to the token below it would have failed it.
bool tests_strict_draw(const Pass& pass) {
  if (pass.check != Check::kStep || !has_draw_on_boundary(pass.step->judge, pass.step->seen))
    return false;
  StepJudge& judge = pass.step->judge;
  const Observation& seen = pass.step->seen;
  std::vector<Id> below;
  for (const double draw : seen.draws)
    below.push_back(judge.exact().sample(std::nextafter(draw, 0.0)));
  return !judge.allows({seen.kind, below, seen.draws});
}

bool explains_by_inclusive_draw(const Miss& miss) {
  if (miss.check != Check::kStep || miss.step->seen.kind != Observation::Kind::kDraws) return false;
  FailedStep& step = *miss.step;
  if (step.within_rounding) return has_draw_on_boundary(step.judge, step.seen);
  Rules inclusive = step.judge.rules();
  inclusive.inclusive_draw = true;
  const auto failing = step.failing_draws();
  return step.draws_fit(inclusive) ||
         (!failing.empty() &&
          std::all_of(failing.begin(), failing.end(), [](double draw) { return draw == 0; }));
}

// Two or four equal tokens, with top_p and the draws exactly on their boundaries.
void unrounded_rows(const Slot& slot) { slot.recipe.structure = Structure::kUnrounded; }

}  // namespace

PropertyRules inclusive_threshold() {
  return {
      .id = Property::kInclusiveThreshold,
      .kind = PropertyKind::kLaw,
      .statement = "A prefix whose mass equals top_p is enough.",
      .specificity = 16,
      .least_cases = kLeastExposingCases,
      .needs = needs_for_threshold,
      .tested_by =
          [](const Pass& pass) {
            return pass.check == Check::kStep &&
                   pass.step->sizes.least < pass.step->judge.row().size() &&
                   threshold_is_on_boundary(pass.step->judge) &&
                   pass.step->exposes(pass.step->first(pass.step->sizes.least + 1));
          },
      .explains =
          [](const Miss& miss) {
            return miss.check == Check::kStep &&
                   (miss.step->within_rounding ? threshold_is_on_boundary(miss.step->judge)
                                               : miss.step->fits_with(Departure::kStrictThreshold));
          },
      .families = {{"unrounded-rows",
                    {16, 400, 800, 4000},
                    FamilySize::kShortRows,
                    unrounded_rows,
                    [](const Terms& terms) { return !Needs(terms).unrounded_rows().unmet(); }}}};
}

PropertyRules strict_draw() {
  return {.id = Property::kStrictDraw,
          .kind = PropertyKind::kLaw,
          .statement = "A draw selects the first token whose cumulative value is above it.",
          .specificity = 15,
          .least_cases = kLeastExposingCases,
          .needs = needs_for_strict_draw,
          .tested_by = tests_strict_draw,
          .explains = explains_by_inclusive_draw};
}

}  // namespace nucert::harness
