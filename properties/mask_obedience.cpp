// Bad words and grammars mask just the tokens that they name. min_tokens belongs to eos_stop.cpp.
#include "properties/definitions.h"

namespace nucert::harness {

namespace {

constexpr EnumSet<Feature> kWordMasks = {Feature::kBadWords, Feature::kGrammar};

bool has_word_masks(const Terms& terms) { return terms.subject.features.has_any(kWordMasks); }

// A token that is masked wrongly shows as another one that the chain would not have kept.
bool explained_by_masks(const Miss& miss) {
  if (miss.in_scenario == nullptr || miss.rows.empty()) return miss.check == Check::kMasked;
  const Constraints& constraints = miss.in_scenario->asked().constraints;
  return !constraints.bad_words.empty() || !constraints.grammar.empty();
}

void remove_word_masks(Case& scenario) {
  for (ScenarioRequest& request : scenario.scenario.requests) {
    request.constraints.bad_words.clear();
    request.constraints.grammar.clear();
  }
}

void masked_requests(const Slot& slot) {
  const std::vector<Feature> offered = (slot.terms.subject.features & kWordMasks).members();
  focus_on_scenario(slot, {.features = {offered[slot.ordinal % offered.size()]}});
}

}  // namespace

PropertyRules mask_obedience() {
  return {
      .id = Property::kMaskObedience,
      .kind = PropertyKind::kCircumstance,
      .statement =
          "A request's bad words and its grammar mask the tokens that they name, and no others.",
      .specificity = 15,
      .least_cases = kLeastExposingCases,
      .needs =
          [](Needs& needs) {
            needs.scenarios().that(has_word_masks(needs.terms),
                                   "needs the feature bad_words or grammar");
          },
      .tested_by = passes<Check::kMasked>,
      .explains = explained_by_masks,
      .remove = remove_word_masks,
      .families = {{"masked-requests",
                    {16, 240, 1200, 12000},
                    FamilySize::kScenarios,
                    masked_requests,
                    has_word_masks}}};
}

}  // namespace nucert::harness
