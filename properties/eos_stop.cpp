// EOS stop, as the judge checks it. statements/ states it in RapidCheck.
#include <algorithm>
#include "properties/definitions.h"

namespace nucert::harness {

namespace {

// A stop token that is held back for too long shows as another token in its place.
bool could_have_stopped(const Miss& miss) {
  if (miss.in_scenario == nullptr) return miss.eos_possible;
  const Constraints& constraints = miss.in_scenario->asked().constraints;
  return std::ranges::any_of(miss.step->judge.row().ranking, [&](Id token) {
    return constraints.stops_at(token) &&
           miss.step->judge.allows({Observation::Kind::kSupport, {&token, 1}, {}});
  });
}

bool explained_by_eos(const Miss& miss) {
  // Stopping one short of the limit says nothing about EOS, unless EOS was next.
  if (miss.check == Check::kEarlyStop) return miss.eos_possible || !miss.beside_limit;
  return miss.check == Check::kStopAtEos || miss.check == Check::kHeldBack ||
         (miss.check == Check::kStep && could_have_stopped(miss));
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

void stops_in_scenarios(const Slot& slot) {
  focus_on_scenario(slot, {.stops = true});
  slot.recipe.scenario.features.add_if(Feature::kMinTokens, slot.ordinal % 2 == 0);
  slot.recipe.scenario.features.add_if(Feature::kStopTokenIds, slot.ordinal % 4 < 2);
}

}  // namespace

PropertyRules eos_stop() {
  return {
      .id = Property::kEosStop,
      .kind = PropertyKind::kLaw,
      .statement =
          "EOS or a stop token is returned, with nothing after it, and never before min_tokens.",
      .specificity = 20,
      .needs = [](Needs& needs) { needs.loop(); },
      .tested_by = passes<Check::kStopAtEos>,
      .explains = explained_by_eos,
      .families = {{"short-loops", {30, 560, 2000, 20000}, FamilySize::kShortRows, short_loops},
                   {"large-eos-ids", {0, 2, 4, 40}, FamilySize::kFixed, large_eos_ids},
                   {"stops-in-scenarios",
                    {20, 240, 1200, 12000},
                    FamilySize::kScenarios,
                    stops_in_scenarios}}};
}

}  // namespace nucert::harness
