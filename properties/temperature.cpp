// The temperature link: dividing the logits, and greedy decoding at 0.
#include "properties/definitions.h"

namespace nucert::harness {

namespace {

bool is_tempered(const Settings& settings) { return settings.final_temperature() != 1; }

// After every cut it changes only how often each token comes, which a kept set cannot show.
bool moves_a_cut(const Terms& terms) {
  return terms.subject.chain.value_or(Chain()).precedes(Link::kTemperature, Link::kTopP) &&
         terms.subject.offers(Link::kTopP) && !terms.departures().has(Departure::kTemperatureLast);
}

void needs_for_temperature(Needs& needs) {
  needs.link(Link::kTemperature);
  if (moves_a_cut(needs.terms)) return;
  if (needs.terms.level != Level::kDistribution && needs.terms.subject.row_ops().has_any(kDrawOps))
    return;
  needs.op(kDrawOps | kSeededOps,
           "sample, generate or a seeded form, since temperature may come after the cuts");
  if (Needs(needs.terms).many_tokens(Op::kSample, Op::kGenerate).unmet())
    needs.many_tokens(Op::kSampleSeeded, Op::kGenerateSeeded);
}

bool offers_temperature(const Terms& terms) { return terms.subject.offers(Link::kTemperature); }

void tempered_rows(const Slot& slot) {
  focus_on_link(slot, Link::kTemperature);
  if (slot.ordinal % 2 == 1 || moves_a_cut(slot.terms)) return;
  const EnumSet<Op> ops = slot.terms.subject.row_ops();
  const bool chosen_draws = slot.terms.level != Level::kDistribution && ops.has_any(kDrawOps);
  const EnumSet<Op> telling = ops & (chosen_draws ? kDrawOps : kDrawOps | kSeededOps);
  if (telling.empty()) return;
  slot.recipe.op = telling.members().front();
  slot.recipe.threshold = Threshold::kOne;
  // As in focus_on_link, a change of weights takes some hundreds of tokens to show.
  slot.recipe.draws = 640;
}

// A model's logits do not shrink with the temperature. So they are sent as they are at each end of
// the declared range, where dividing them may overflow a narrow type.
void extreme_temperatures(const Slot& slot) {
  const Range& range = slot.terms.subject.range(Link::kTemperature);
  slot.recipe = {
      .length = slot.in_turn<std::uint32_t>({2, 5, 9}),
      .magnitude = slot.in_turn({Magnitude::kModelLike, Magnitude::kSmall}),
      .threshold = Threshold::kEveryday,
      .input = Input::kLogits,
      .seed = slot.recipe.seed,
      .given_temperature = slot.in_turn({range.least > 0 ? std::max(range.least, 1e-6) : 1e-4, 1e-4,
                                         1e-3, 1e-2, std::min(range.most, 100.0)})};
}

void greedy_rows(const Slot& slot) {
  slot.recipe.given_temperature = 0;
  slot.recipe.links = slot.recipe.links - EnumSet{Link::kTemperature};
  slot.recipe.input = Input::kLogits;
}

// The best of six tokens has at most 0.64 of their mass, so 100 of it are no chance.
void greedy_requests(const Slot& slot) {
  focus_on_scenario(slot, {.aim = ScenarioRecipe::Aim::kCuts});
  slot.recipe.temperature = TemperatureKind::kGreedy;
  slot.recipe.draws = 100;
}

// The case counts if sampling at temperature 1, with no cut, would have failed it.
bool tests_greedy(const Pass& pass) {
  if (pass.check != Check::kStep || !pass.step->judge.settings().greedy()) return false;
  return pass.step->exposes(pass.step->first(pass.step->judge.row().size()));
}

}  // namespace

PropertyRules temperature() {
  return {.id = Property::kTemperature,
          .kind = PropertyKind::kCircumstance,
          .statement = "Later links and the draw see the logits divided by the temperature.",
          .specificity = 13,
          .least_cases = kLeastExposingCases,
          .needs = needs_for_temperature,
          .tested_by =
              [](const Pass& pass) {
                return pass.check == Check::kStep && is_tempered(pass.step->judge.settings()) &&
                       pass.step->exposes_without(Link::kTemperature);
              },
          .explains =
              [](const Miss& miss) {
                return happened_where(
                    miss, [&](const Values&) { return is_tempered(miss.request.settings); });
              },
          .remove = remove_link<Link::kTemperature>,
          .families = {{"tempered-rows",
                        {12, 320, 1000, 10000},
                        FamilySize::kShortRows,
                        tempered_rows,
                        offers_temperature},
                       {"extreme-temperatures",
                        {2, 30, 90, 900},
                        FamilySize::kFixed,
                        extreme_temperatures,
                        offers_temperature}}};
}

PropertyRules greedy() {
  return {.id = Property::kGreedy,
          .kind = PropertyKind::kCircumstance,
          .statement = "Temperature 0 gives the first-ranked token.",
          .specificity = 14,
          .least_cases = kLeastExposingCases,
          .needs =
              [](Needs& needs) {
                const Description& subject = needs.terms.subject;
                if (subject.takes_only_scenarios()) needs.feature(Feature::kGreedy);
                needs.that(subject.may_be_greedy(), "needs the feature greedy").logits().tokens(2);
              },
          .tested_by = tests_greedy,
          .explains =
              [](const Miss& miss) {
                const Settings& settings = miss.request.settings;
                // A scenario is greedy in order to show its edits, so those are the suspects.
                const bool edited =
                    reference::reads_history(settings) || !settings.logit_bias.empty();
                if (miss.in_scenario != nullptr && edited) return false;
                return happened_where(miss, [&](const Values&) { return settings.greedy(); });
              },
          .remove = remove_link<Link::kTemperature>,
          .families = {{"greedy-rows", {8, 160, 400, 4000}, FamilySize::kShortRows, greedy_rows},
                       {"greedy-requests",
                        {0, 40, 100, 1000},
                        FamilySize::kScenarios,
                        greedy_requests,
                        [](const Terms& terms) { return terms.has(Feature::kGreedy); }}}};
}

}  // namespace nucert::harness
