// Nucleus minimality, as the judge checks it. nucleus_minimality_test.cpp states it in RapidCheck.
#include <algorithm>
#include <cmath>
#include "properties/definitions.h"

namespace nucert::harness {

namespace {

// The case counts if keeping one token more would have failed it.
bool tests_minimality(const Pass& pass) {
  if (pass.check != Check::kStep) return false;
  PassedStep& step = *pass.step;
  const Reading::Basis& basis = step.judge.readings().front().basis();
  return step.sizes.most < std::min(basis.for_cut->first_underflow, basis.survivors) &&
         step.exposes(step.first(step.sizes.most + 1));
}

bool explained_by_minimality(const Miss& miss) {
  // This near to 0 or 1, a cut may find that every prefix qualifies or that none does.
  constexpr double kNearAnEnd = 1e-3;
  const double top_p = miss.request.settings.top_p;
  const bool at_an_end = std::min(top_p, 1 - top_p) < kNearAnEnd;
  if (miss.check == Check::kReply) return at_an_end && miss.symptom != Reply::Kind::kHang;
  if (miss.check == Check::kStep)
    return (miss.outside_row && at_an_end) || miss.step->fits_other_size();
  return miss.fits_other_size;
}

// With top_p just under 1, a running sum often ends short of it, and the cut finds no prefix.
void sum_ends_short(const Slot& slot) {
  slot.recipe = {.length = slot.in_turn<std::uint32_t>({4, 5, 7, 12, 20, 33, 64}),
                 .shape = slot.in_turn({Shape::kGaussian, Shape::kLevels, Shape::kDecay}),
                 .threshold = slot.ordinal % 4 == 3 ? Threshold::kOne : Threshold::kLastBelowOne,
                 .draws = 8,
                 .seed = slot.recipe.seed};
}

// The plainest case: a few tokens of like weight, with top_p halfway through one of them.
void cut_inside_token(const Slot& slot) {
  slot.recipe = {.length = slot.in_turn<std::uint32_t>({3, 4, 6, 9}),
                 .threshold = Threshold::kMidToken,
                 .draws = 96,
                 .seed = slot.recipe.seed};
}

}  // namespace

PropertyRules nucleus_minimality() {
  return {
      .id = Property::kNucleusMinimality,
      .kind = PropertyKind::kLaw,
      .statement = "The kept set is the shortest prefix of the ranking that reaches top_p.",
      .specificity = 3,
      .least_cases = kLeastExposingCases,
      .needs = [](Needs& needs) { needs.link(Link::kTopP); },
      .tested_by = tests_minimality,
      .explains = explained_by_minimality,
      .families = {
          {"cut-inside-token", {40, 80, 200, 2000}, FamilySize::kFixed, cut_inside_token},
          {"sum-ends-short", {10, 120, 400, 4000}, FamilySize::kFixed, sum_ends_short, always}}};
}

}  // namespace nucert::harness
