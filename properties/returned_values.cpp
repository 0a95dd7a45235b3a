// The values of the row that a filter returns. harness/judge/returned_values.cpp has their
// tolerance. Any case with a nucleus of unequal tokens shows them, so they need no family.
#include "properties/definitions.h"

namespace nucert::harness {

PropertyRules returned_values() {
  return {
      .id = Property::kReturnedValues,
      .kind = PropertyKind::kLaw,
      .statement =
          "The probabilities, weights or logits that are returned give the final distribution.",
      .specificity = 22,
      .least_cases = kLeastExposingCases,
      .reported_by = "probs, weights or logits",
      .needs =
          [](Needs& needs) { needs.op(kOneRowOps, "nucleus, sample or sample_seeded").tokens(2); },
      .tested_by = passes<Check::kValues>,
      .explains = misses<Check::kValues>};
}

}  // namespace nucert::harness
