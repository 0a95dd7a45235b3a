// The links run in the declared order.
#include <algorithm>
#include "harness/links/links.h"
#include "properties/definitions.h"

namespace nucert::harness {

namespace {

// Every other order is a step to judge, so it is tried only on rows of up to this length.
constexpr std::size_t kLongestRowTried = 4096;

using LinkPair = std::pair<Link, Link>;

// The pairs of links whose order can change an answer. The others commute: two additions, and two
// links neither of which depends on what the other leaves.
std::vector<LinkPair> ordered_pairs(const Terms& terms) {
  using enum Link;
  std::vector<LinkPair> pairs = {{kRepetitionPenalty, kLogitBias},
                                 {kRepetitionPenalty, kPresencePenalty},
                                 {kRepetitionPenalty, kFrequencyPenalty},
                                 {kMinP, kTopP}};
  if (!terms.departures().has(Departure::kJointTopK)) pairs.emplace_back(kTopK, kTopP);
  if (!terms.departures().has(Departure::kTemperatureLast))
    pairs.insert(pairs.end(), {{kTemperature, kTopP}, {kTemperature, kMinP}});
  std::erase_if(pairs, [&](LinkPair pair) {
    return !terms.subject.offers(pair.first) || !terms.subject.offers(pair.second);
  });
  return pairs;
}

// With only temperature, top-k and top-p and no declared chain, those links' own properties hold
// their order.
bool has_a_chain(const Terms& terms) {
  return terms.subject.chain || links_offered(terms.subject).has_any(kFurtherLinks);
}

bool tests_link_order(const Pass& pass) {
  if (pass.check != Check::kStep || !has_a_chain(pass.step->judge.terms())) return false;
  Settings reordered = pass.step->judge.settings();
  const std::vector<Chain> orders = other_orders(reordered);
  // One order is enough to count the case, and the cost of trying them all grows fast.
  constexpr std::size_t kMostTried = 4;
  return std::any_of(orders.data(), orders.data() + std::min(orders.size(), kMostTried),
                     [&](const Chain& order) {
                       reordered.chain = order;
                       return pass.step->exposes(reordered);
                     });
}

bool explained_by_link_order(const Miss& miss) {
  if (miss.check != Check::kStep && miss.check != Check::kFrequencies) return false;
  if (!has_a_chain(miss.terms) || miss.outside_row) return false;
  Settings links = miss.request.settings;
  if (miss.check == Check::kFrequencies ||
      miss.rows.front().size() > miss.terms.subject.length_near(kLongestRowTried))
    return !other_orders(links).empty();
  // Even at 1 a rounded sum may cut a light tail, so the place of top-p still matters.
  links.top_p = std::min(links.top_p, 0.5);
  const std::vector<Chain> orders = other_orders(links);
  const StepJudge& judge = miss.step->judge;
  Settings reordered = judge.settings();
  return std::any_of(orders.begin(), orders.end(), [&](const Chain& order) {
    reordered.chain = order;
    return !reference::refusal(judge.given(), reordered) &&
           StepJudge(judge.given(), reordered, judge.dtype(), miss.terms).allows(miss.step->seen);
  });
}

// Each pair in turn and alone, and every fourth time all the links together. Of several rows, the
// one is sent on which the most other orders give another answer.
void order_matters(const Slot& slot) {
  const std::vector<LinkPair> pairs = ordered_pairs(slot.terms);
  const LinkPair pair = pairs[slot.ordinal / 4 % pairs.size()];
  const bool all = slot.ordinal % 4 == 3;
  slot.recipe = {.length = slot.in_turn<std::uint32_t>({4, 6, 5, 8, 7}),
                 .threshold = Threshold::kMidToken,
                 .draws = sees_only_tokens(slot.terms) ? 320U : 20U,
                 .input = Input::kLogits,
                 .seed = slot.recipe.seed,
                 .links = all ? EnumSet<Link>::all() : EnumSet{pair.first, pair.second},
                 .order_matters = true};
}

// A real vocabulary often has a kernel of its own, with its own order. Each pair has its turn.
void order_on_long_rows(const Slot& slot) {
  order_matters({slot.recipe, 4 * slot.ordinal, slot.effort, slot.terms});
  slot.recipe.length = slot.in_turn<std::uint32_t>({151936, 128256, 262144});
  slot.recipe.op = slot.terms.subject.row_ops().members().front();
}

}  // namespace

PropertyRules link_order() {
  return {.id = Property::kLinkOrder,
          .kind = PropertyKind::kLaw,
          .statement = "The links run in the declared order.",
          .specificity = 21,
          .least_cases = kLeastExposingCases,
          .needs =
              [](Needs& needs) {
                needs
                    .that(has_a_chain(needs.terms),
                          "needs a declared chain, or a link beyond temperature, top-k and top-p")
                    .that(!ordered_pairs(needs.terms).empty(),
                          "needs two links whose order matters")
                    .tokens(3);
              },
          .tested_by = tests_link_order,
          .explains = explained_by_link_order,
          .families = {
              {"order-matters", {16, 240, 800, 8000}, FamilySize::kFixed, order_matters},
              {"order-on-long-rows", {0, 14, 21, 210}, FamilySize::kFixed, order_on_long_rows}}};
}

}  // namespace nucert::harness
