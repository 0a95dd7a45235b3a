// A subject's own random numbers: unrelated from token to token, seed to seed and row to row.
#include "properties/definitions.h"

namespace nucert::harness {

namespace {

// The tests see agreement that is off by about 6.6 / sqrt(pairs). Shared noise is off by at least
// 0.15, which takes 2,000 pairs. Tokens that are a given distance apart make half as many pairs,
// and a weak generator is off by less.
constexpr std::uint64_t kLeastPairs = 2000;
constexpr std::uint64_t kLeastSuccessiveTokens = 10000;

void needs_own_generator(Needs& needs) {
  needs.seeds().many_tokens(Op::kSampleSeeded, Op::kGenerateSeeded);
}

// Each pair of rows is tested by itself, so some rows are long enough to hold kLeastPairs. Those
// also show noise that is shared only once a buffer of draws has run out.
void equal_rows(const Slot& slot) {
  focus_on_spread(slot.recipe, Structure::kBatchNoise,
                  slot.ordinal % 4 == 1 ? kLeastPairs + 1 : 400);
  slot.recipe.unseeded_rows = slot.terms.has(Feature::kUnseeded) && slot.ordinal % 4 == 2;
}

}  // namespace

PropertyRules token_independence() {
  return {.id = Property::kTokenIndependence,
          .kind = PropertyKind::kLaw,
          .statement = "The tokens of one seed are independent of each other.",
          .specificity = 23,
          .least_cases = 1,
          .least_draws = kLeastSuccessiveTokens,
          .needs = needs_own_generator,
          .tested_by = passes<Check::kSuccessiveTokens>,
          .explains = [](const Miss& miss) {
            return miss.check == Check::kSuccessiveTokens ||
                   (miss.one_token_only && miss.request.seeded());
          }};
}

PropertyRules seeding() {
  return {.id = Property::kSeeding,
          .kind = PropertyKind::kLaw,
          .statement =
              "One seed gives one sequence of tokens, and different seeds give unrelated ones.",
          .specificity = 25,
          .least_cases = 1,
          .least_draws = kLeastPairs,
          .needs =
              [](Needs& needs) {
                needs_own_generator(needs);
                if (!needs.terms.subject.row_ops().has_any(kSeededOps))
                  needs.no(Departure::kSharedGenerator).no(Departure::kUnstableTies);
              },
          .tested_by = passes<Check::kAcrossSeeds>,
          .explains =
              [](const Miss& miss) {
                return miss.check == Check::kAcrossSeeds || miss.check == Check::kSameSeed ||
                       ((miss.check == Check::kSameLater || miss.check == Check::kSameAgain) &&
                        miss.request.seeded());
              },
          .families =
              {{"neighbouring-seeds", {1, 24, 80, 800}, FamilySize::kFixed, [](const Slot& slot) {
                  focus_on_spread(slot.recipe, Structure::kSeeding, 400);
                }}}};
}

PropertyRules batch_independence() {
  return {
      .id = Property::kBatchIndependence,
      .kind = PropertyKind::kLaw,
      .statement = "Rows of a batch that have different seeds get unrelated tokens.",
      .specificity = 24,
      .least_cases = 1,
      .least_draws = kLeastPairs,
      .needs =
          [](Needs& needs) {
            const Description& subject = needs.terms.subject;
            needs
                .that(subject.batch_ops().has(Op::kSampleSeeded),
                      "needs the ops batch and sample_seeded")
                .that(subject.batch_size_near(2) >= 2, "needs batches of 2 rows or more")
                .tokens(2);
          },
      .tested_by = passes<Check::kAcrossRows>,
      .explains = misses<Check::kAcrossRows>,
      .families = {{"equal-rows-in-a-batch", {1, 10, 24, 240}, FamilySize::kFixed, equal_rows}}};
}

}  // namespace nucert::harness
