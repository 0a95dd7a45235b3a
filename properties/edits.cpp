// The links that edit logits: the bias and the three penalties. harness/links/ aims each.
#include <algorithm>
#include "properties/definitions.h"

namespace nucert::harness {

namespace {

template <Link kLink>
void single_rows(const Slot& slot) {
  focus_on_link(slot, kLink);
  // Some rows are long enough for a bias on a range of IDs, and for a long history.
  if (slot.ordinal % 16 == 1) slot.recipe.length = slot.in_turn<std::uint32_t>({70, 300, 1500});
}

// The tokens that a loop has just made must count at its next step.
template <Link kLink>
void loops(const Slot& slot) {
  focus_on_link(slot, kLink);
  slot.recipe.structure = Structure::kLoop;
  slot.recipe.length = std::min(slot.recipe.length, 6U);
}

// Each row of a batch has its own setting and its own history.
template <Link kLink>
void batches(const Slot& slot) {
  focus_on_link(slot, kLink);
  slot.recipe.structure = Structure::kBatch;
  slot.recipe.draws = std::min(slot.recipe.draws, 96U);
}

template <Link kLink>
PropertyRules edit_property(Property id, std::string_view statement,
                            const std::array<std::string_view, 3>& family_names) {
  constexpr TrialCounts kFewer = {3, 60, 200, 2000};
  return {.id = id,
          .kind = PropertyKind::kCircumstance,
          .statement = statement,
          .specificity = 14,
          .least_cases = kLeastExposingCases,
          .needs = [](Needs& needs) { needs.link(kLink); },
          .tested_by = link_matters<kLink>,
          .explains = link_was_on<kLink>,
          .remove = remove_link<kLink>,
          .families = {
              {family_names[0], {10, 280, 800, 8000}, FamilySize::kShortRows, single_rows<kLink>},
              {family_names[1], kFewer, FamilySize::kFixed, loops<kLink>,
               [](const Terms& terms) { return !Needs(terms).link(kLink).loop().unmet(); }},
              {family_names[2], kFewer, FamilySize::kFixed, batches<kLink>, [](const Terms& terms) {
                 return terms.subject.offers(kLink) && !terms.subject.batch_ops().empty();
               }}}};
}

}  // namespace

PropertyRules logit_bias() {
  return edit_property<Link::kLogitBias>(
      Property::kLogitBias,
      "Each bias is added to its token's logit, before temperature and the cuts.",
      {"biased-rows", "biased-loops", "biased-batches"});
}

PropertyRules repetition_penalty() {
  return edit_property<Link::kRepetitionPenalty>(
      Property::kRepetitionPenalty,
      "Each token of the history has a positive logit divided by the penalty, and any other "
      "multiplied by it, once.",
      {"repetition-rows", "repetition-loops", "repetition-batches"});
}

PropertyRules presence_penalty() {
  return edit_property<Link::kPresencePenalty>(
      Property::kPresencePenalty, "The penalty is subtracted once from each token of the history.",
      {"presence-rows", "presence-loops", "presence-batches"});
}

PropertyRules frequency_penalty() {
  return edit_property<Link::kFrequencyPenalty>(
      Property::kFrequencyPenalty,
      "The penalty is subtracted once for each time that a token is in the history.",
      {"frequency-rows", "frequency-loops", "frequency-batches"});
}

}  // namespace nucert::harness
