// What only an adapter can see. Each is checked only if the replies report it.
#include "properties/definitions.h"

namespace nucert::harness {

PropertyRules one_draw_per_token() {
  return {.id = Property::kOneDrawPerToken,
          .kind = PropertyKind::kLaw,
          .statement = "Each token takes exactly one draw from the generator.",
          .specificity = 30,
          .reported_by = "draws_used",
          .needs = [](Needs& needs) { needs.seeds(); },
          .tested_by = passes<Check::kDrawCount>,
          .explains = misses<Check::kDrawCount>};
}

PropertyRules reads_in_bounds() {
  return {.id = Property::kReadsInBounds,
          .kind = PropertyKind::kLaw,
          .statement = "Nothing is read past the end of an input.",
          .specificity = 30,
          .reported_by = "read_past_end",
          .tested_by = passes<Check::kReads>,
          .explains = misses<Check::kReads>};
}

PropertyRules extreme_noise() {
  return {.id = Property::kExtremeNoise,
          .kind = PropertyKind::kLaw,
          .statement = "A kept token comes even when a random number is at an end of its range.",
          .specificity = 30,
          .least_cases = kLeastExposingCases,
          .reported_by = "extremes",
          .needs =
              [](Needs& needs) {
                needs.that(needs.terms.subject.watched, "needs a draw that can be watched");
              },
          .tested_by = passes<Check::kExtremeNoise>,
          .explains = misses<Check::kExtremeNoise>};
}

}  // namespace nucert::harness
