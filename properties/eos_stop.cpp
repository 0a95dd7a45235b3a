// EOS stop, as the judge checks it. statements/ states it in RapidCheck.
#include <algorithm>
#include "properties/definitions.h"

namespace nucert::harness {

namespace {

bool explained_by_eos(const Miss& miss) {
  // Stopping one short of the limit says nothing about EOS, unless EOS was next.
  if (miss.check == Check::kEarlyStop) return miss.eos_possible || !miss.beside_limit;
  return miss.check == Check::kStopAtEos || (miss.check == Check::kStep && miss.eos_possible);
}

// Loops that end at EOS, at the limit, or for want of rows or draws.
void short_loops(const Slot& slot) {
  slot.recipe.structure = Structure::kLoop;
  slot.recipe.length = std::min(slot.recipe.length, 12U);
}

// Real EOS tokens have IDs beyond 15, 16 or 17 bits.
void large_eos_ids(const Slot& slot) {
  slot.recipe.structure = Structure::kLateEos;
  slot.recipe.length = slot.in_turn<std::uint32_t>({50257, 100277, 151936});
}

}  // namespace

PropertyRules eos_stop() {
  return {.id = Property::kEosStop,
          .kind = PropertyKind::kLaw,
          .statement = "A loop returns the EOS token, and nothing after it.",
          .specificity = 20,
          .needs = [](Needs& needs) { needs.loop(); },
          .tested_by = passes<Check::kStopAtEos>,
          .explains = explained_by_eos,
          .families = {{"short-loops", {30, 560, 2000, 20000}, FamilySize::kShortRows, short_loops},
                       {"large-eos-ids", {0, 2, 4, 40}, FamilySize::kFixed, large_eos_ids}}};
}

}  // namespace nucert::harness
