// The log-probabilities that come with tokens. harness/judge/log_probability.cpp has their
// tolerance.
#include "harness/links/links.h"
#include "properties/definitions.h"

namespace nucert::harness {

namespace {

// With one link on at a time, and then all, a value taken at any other point of the chain differs.
void each_link_in_turn(const Slot& slot) {
  const std::vector<Link> links = links_offered(slot.terms.subject).members();
  focus_on_spread(slot.recipe, Structure::kStep, 8);
  slot.recipe.shape = Shape::kGaussian;
  slot.recipe.op = slot.terms.subject.ops.has(Op::kSample) ? Op::kSample : Op::kSampleSeeded;
  const std::size_t turn = slot.ordinal % (links.size() + 1);
  slot.recipe.links = turn < links.size() ? EnumSet{links[turn]} : EnumSet<Link>::all();
}

}  // namespace

PropertyRules log_probability() {
  return {
      .id = Property::kLogProbability,
      .kind = PropertyKind::kLaw,
      .statement =
          "Each log-probability is that of its token, normalised over the tokens that are left at "
          "the declared point.",
      .specificity = 22,
      .reported_by = "logprobs",
      .needs =
          [](Needs& needs) {
            needs
                .that(needs.terms.subject.logprobs || needs.terms.has(Feature::kAnyChain),
                      "needs a declared point for logprobs")
                .op(kDrawOps | kSeededOps, "sample, generate or one of their seeded forms")
                .tokens(2);
          },
      .tested_by = passes<Check::kLogProbability>,
      .explains = misses<Check::kLogProbability>,
      .families = {
          {"log-probabilities", {10, 200, 600, 6000}, FamilySize::kShortRows, each_link_in_turn}}};
}

}  // namespace nucert::harness
