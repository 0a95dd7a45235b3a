// No input mutation, as the judge checks it. statements/ states it in RapidCheck.
#include "properties/definitions.h"

namespace nucert::harness {

// Only an adapter can see the caller's buffers. It reports on every case, so no family is needed.
PropertyRules no_input_mutation() {
  return {.id = Property::kNoInputMutation,
          .kind = PropertyKind::kLaw,
          .statement = "The caller's logits and draws are left as they were, bit for bit.",
          .specificity = 30,
          .reported_by = "input_changed",
          .needs = [](Needs& needs) { needs.no(Departure::kInPlace); },
          .tested_by = passes<Check::kInputs>,
          .explains = misses<Check::kInputs>};
}

}  // namespace nucert::harness
