// One request has one answer: twice in a row, after other requests, and anywhere in a batch.
#include "properties/definitions.h"

namespace nucert::harness {

namespace {

// Where ties may go either way, only a comparison can show that the choice is not a fixed one.
void compare_at_tie(Recipe& recipe) {
  recipe = {.structure = recipe.structure,
            .length = std::clamp(recipe.length, 2U, 40U),
            .shape = recipe.length % 2 == 0 ? Shape::kEqual : Shape::kLevels,
            .threshold = Threshold::kInsideTie,
            .draws = 24,
            .seed = recipe.seed,
            .compared = true};
}

// A row after a related one, and then the first again.
void related_rows(const Slot& slot) {
  slot.recipe.structure = Structure::kHistory;
  // A cache may look at only part of a row, so some rows must be longer than that part.
  if (slot.ordinal % 4 == 0)
    slot.recipe.length += static_cast<std::uint32_t>(slot.recipe.seed % 160);
  if (slot.ordinal % 4 == 1) compare_at_tie(slot.recipe);
  if (slot.ordinal % 4 == 2) slot.recipe.compared = true;
}

// Only a row on which nothing rounds can show that > in place of >= is not a fixed choice.
Trial make_unrounded_twice(const Recipe& recipe, const Terms& terms, Random& random) {
  const Case request = Structure::kUnrounded.make(recipe, terms, random).front();
  return {request, request};
}

void unrounded_twice(const Slot& slot) { slot.recipe.structure = {make_unrounded_twice}; }

bool may_be_strict(const Terms& terms) {
  return terms.departures().has(Departure::kStrictThreshold);
}

void small_batches(const Slot& slot) {
  slot.recipe.structure = Structure::kBatch;
  if (slot.ordinal % 4 == 0) compare_at_tie(slot.recipe);
  if (slot.ordinal % 4 == 2) slot.recipe.compared = true;
  if (slot.ordinal % 80 == 1) slot.recipe.length = length_around_width(slot.ordinal / 80, 8, 6);
}

// Engines change kernels at batches of about 8, 64 and 128, and run up to 256 rows.
void batch_sizes(const Slot& slot) {
  slot.recipe.structure = Structure::kBatch;
  slot.recipe.length = 4 + 2 * (slot.ordinal / 12 % 2 * 9);
  compare_at_tie(slot.recipe);
  // Where every row is long, the larger sizes would cost more than the rest of the run.
  const bool long_rows = slot.terms.subject.length_near(1) >= kLongRow && slot.ordinal > 2;
  slot.recipe.batch_size =
      long_rows ? 3 : slot.in_turn<std::uint32_t>({9, 65, 7, 8, 63, 64, 1, 17, 129, 256, 33, 128});
}

void beside_spoiled_row(const Slot& slot) {
  focus_on_spread(slot.recipe, Structure::kBatch, 24);
  slot.recipe.spoiled_row = true;
}

void beside_unseeded_rows(const Slot& slot) {
  focus_on_spread(slot.recipe, Structure::kBatch, 64);
  slot.recipe.op = Op::kSampleSeeded;
  slot.recipe.compared = slot.recipe.unseeded_rows = true;
}

// Long rows often have a kernel of their own, which must heed each row's settings too.
void batches_of_long_rows(const Slot& slot) {
  Recipe& recipe = slot.recipe;
  recipe.structure = Structure::kBatch;
  recipe.length = slot.in_turn<std::uint32_t>({4097, 5000, 8193, 4099, 16385, 4352, 32769});
  recipe.shape = Shape::kSparse;
  recipe.magnitude = Magnitude::kSmall;
  recipe.temperature = TemperatureKind::kTempered;
  recipe.top_k = slot.ordinal % 3 == 2;
  recipe.threshold = Threshold::kMidToken;
  recipe.draws = 32;
}

// Every check of a row's answer, but not what an adapter saw of its buffers. Nor rows that share
// noise: batch-independence has no other check, and must not be called passed when that one fails.
bool explains_by_batch(const Miss& miss) {
  return miss.check == Check::kSameInBatch ||
         (miss.in_batch && !kObservations.has(miss.check) && miss.check != Check::kAcrossRows &&
          miss.symptom != Reply::Kind::kHang);
}

}  // namespace

PropertyRules call_independence() {
  return {
      .id = Property::kCallIndependence,
      .kind = PropertyKind::kLaw,
      .statement = "A request gets the same answer whatever was asked before it.",
      .specificity = 29,
      .least_cases = kLeastExposingCases,
      .tested_by = passes<Check::kSameLater>,
      // A seed that gives other tokens is a fault of seeding.
      .explains =
          [](const Miss& miss) {
            return (miss.check == Check::kSameLater || miss.check == Check::kSameAgain) &&
                   !miss.request.seeded();
          },
      .families = {{"related-rows", {12, 280, 600, 6000}, FamilySize::kShortRows, related_rows}}};
}

PropertyRules repeatability() {
  return {.id = Property::kRepeatability,
          .kind = PropertyKind::kLaw,
          .statement = "A request that is sent twice gets one answer.",
          .specificity = 30,
          .least_cases = kLeastExposingCases,
          .tested_by = passes<Check::kSameAgain>,
          .explains =
              [](const Miss& miss) {
                return miss.check == Check::kSameAgain && !miss.request.seeded();
              },
          .families = {{"unrounded-twice",
                        {4, 80, 200, 2000},
                        FamilySize::kFixed,
                        unrounded_twice,
                        may_be_strict}}};
}

PropertyRules batch_invariance() {
  return {.id = Property::kBatchInvariance,
          .kind = PropertyKind::kLaw,
          .statement = "A row gets the same answer alone and at any place in a batch of any size.",
          .specificity = 18,
          .least_cases = kLeastExposingCases,
          .needs =
              [](Needs& needs) {
                needs.that(!needs.terms.subject.batch_ops().empty(), "needs the op batch");
              },
          .tested_by = passes<Check::kSameInBatch>,
          .explains = explains_by_batch,
          .families = {
              {"small-batches", {8, 160, 800, 8000}, FamilySize::kShortRows, small_batches},
              {"batch-sizes", {2, 24, 48, 480}, FamilySize::kFixed, batch_sizes},
              {"beside-a-spoiled-row", {2, 24, 96, 960}, FamilySize::kFixed, beside_spoiled_row},
              {"beside-unseeded-rows",
               {2, 24, 96, 960},
               FamilySize::kFixed,
               beside_unseeded_rows,
               [](const Terms& terms) {
                 return terms.has(Feature::kUnseeded) &&
                        terms.subject.batch_ops().has(Op::kSampleSeeded);
               }},
              {"batches-of-long-rows", {0, 4, 36, 360}, FamilySize::kFixed, batches_of_long_rows}}};
}

}  // namespace nucert::harness
