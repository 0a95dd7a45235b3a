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

}  // namespace nucert::harness
