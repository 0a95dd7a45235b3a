// The contract holds for a row that is a view of a larger buffer. A quarter of the cases are views.
#include "properties/definitions.h"

namespace nucert::harness {

PropertyRules views() {
  return {.id = Property::kViews,
          .kind = PropertyKind::kCircumstance,
          .statement = "The memory around a row is never drawn from, and changes no answer.",
          .specificity = 19,
          .needs =
              [](Needs& needs) {
                const Description& subject = needs.terms.subject;
                needs.that(!subject.layouts.empty() && subject.ops.has_any(kOneRowOps),
                           "needs layouts, and an op of one row");
              },
          .tested_by = passes<Check::kView>,
          .explains =
              [](const Miss& miss) {
                return happened_where(miss, [&](const Values&) {
                  return miss.request.layout != Layout::kContiguous;
                });
              },
          .remove = [](Case& request) { request.layout = Layout::kContiguous; }};
}

}  // namespace nucert::harness
