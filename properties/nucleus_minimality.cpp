// Nucleus minimality, as the judge checks it. statements/ states it in RapidCheck.
#include <algorithm>
#include <cmath>
#include "harness/judge/coverage.h"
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

// Whether it holds a token that top-k or min-p must cut, which no fault of top-p would bring back.
bool passes_another_cut(const FailedStep& step) {
  if (step.judge.readings().front().basis().survivors == step.judge.row().size()) return false;
  Rules no_top_p = step.judge.rules();
  no_top_p.top_p = 1;
  const std::vector<Id> heavy = step.judge.heavy(step.seen.tokens);
  return !heavy.empty() &&
         !step.judge.fit_under(no_top_p, {Observation::Kind::kSupport, heavy, {}}).allowed;
}

bool explained_by_minimality(const Miss& miss) {
  // This near to 0 or 1, a cut may find that every prefix qualifies or that none does.
  constexpr double kNearAnEnd = 1e-3;
  const double top_p = miss.request.settings.top_p;
  const bool at_an_end = miss.terms.subject.has_top_p() && std::min(top_p, 1 - top_p) < kNearAnEnd;
  if (miss.check == Check::kReply)
    return at_an_end && miss.in_scenario == nullptr && miss.symptom != Reply::Kind::kHang;
  if (miss.check == Check::kStep)
    return (miss.outside_row && at_an_end) ||
           (miss.step->fits_other_size() && !passes_another_cut(*miss.step));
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

// Even a smoke test must send the two values of top_p that most people use.
void usual_top_p(const Slot& slot) {
  slot.recipe = {.length = slot.in_turn<std::uint32_t>({8, 20, 40}),
                 .threshold = Threshold::kEveryday,
                 .draws = 32,
                 .seed = slot.recipe.seed};
}

// A scenario shows only tokens, so it takes some dozens from one row to show a nucleus. Top-p has
// four turns, of which two have ties, and then temperature and each other cut have one.
void cuts_in_scenarios(const Slot& slot) {
  focus_on_scenario(slot, {.aim = ScenarioRecipe::Aim::kCuts});
  const std::uint64_t turn = slot.effort == Effort::kSmoke ? 0 : slot.ordinal % 7;
  const std::array<Link, 7> links = {Link::kTopP,        Link::kTopP, Link::kTopP, Link::kTopP,
                                     Link::kTemperature, Link::kTopK, Link::kMinP};
  slot.recipe.links = {links.at(turn)};
  if (turn >= 2 && turn <= 3) slot.recipe.shape = Shape::kLevels;
  slot.recipe.draws = links.at(turn) == Link::kTemperature ? 260 : 40;
}

// A shortlist of 1,024 tokens holds under half of this mass, and 0.5^96 is beyond any chance.
void wide_nucleus_in_scenario(const Slot& slot) {
  focus_on_scenario(slot, {.aim = ScenarioRecipe::Aim::kWide});
  slot.recipe.length = slot.in_turn<std::uint32_t>({4100, 8200, 2100, 1500, 20000});
  slot.recipe.draws = 96;
  // A top-k of 1,000 shows a cap of 256 in the same way.
  if (slot.ordinal % 5 == 2 && slot.terms.subject.offers(Link::kTopK))
    slot.recipe.links = {Link::kTopK};
}

void needs_for_minimality(Needs& needs) {
  needs.link(Link::kTopP)
      .that(!everyday_top_p(needs.terms.subject).empty(),
            "needs a range of top_p that holds a value from 0.1 to 0.99");
}

}  // namespace

PropertyRules nucleus_minimality() {
  return {
      .id = Property::kNucleusMinimality,
      .kind = PropertyKind::kLaw,
      .statement = "The kept set is the shortest prefix of the ranking that reaches top_p.",
      .specificity = 3,
      .least_cases = kLeastExposingCases,
      .needs = needs_for_minimality,
      .tested_by = tests_minimality,
      .explains = explained_by_minimality,
      .families = {
          {"cut-inside-token",
           {40, 80, 200, 2000},
           FamilySize::kFixed,
           cut_inside_token,
           [](const Terms& terms) { return terms.subject.offers(Link::kTopP); }},
          {"usual-top-p", {16, 16, 40, 400}, FamilySize::kFixed, usual_top_p},
          {"sum-ends-short", {10, 120, 400, 4000}, FamilySize::kFixed, sum_ends_short, always},
          {"cuts-in-scenarios", {60, 420, 1400, 14000}, FamilySize::kScenarios, cuts_in_scenarios},
          {"wide-nucleus-in-scenario",
           {0, 3, 10, 100},
           FamilySize::kScenarios,
           wide_nucleus_in_scenario,
           [](const Terms& terms) { return terms.subject.takes_only_scenarios(); }}}};
}

}  // namespace nucert::harness
