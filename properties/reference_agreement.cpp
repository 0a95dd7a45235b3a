// Agreement with the reference: what is left to say of an answer that no other law explains.
#include "properties/definitions.h"

namespace nucert::harness {

namespace {

// An answer that a shift this small explains looks like imprecision, not like a wrong step.
constexpr double kImprecision = 1e-3;

bool explained_by_disagreement(const Miss& miss) {
  if (miss.check != Check::kStep || miss.outside_row) return false;
  FailedStep& step = *miss.step;
  if (step.within_rounding) return true;
  // No shift of top_p explains near ties that are ranked the wrong way, but imprecision does.
  Rules coarse = step.judge.rules();
  coarse.least_tolerance = coarse.most_tolerance = kImprecision;
  const bool imprecise = step.fit.shift < kImprecision
                             ? step.fit.shift > reference::kMassError
                             : step.judge.fit_under(coarse, step.seen).allowed;
  const Properties laws = {Property::kTieBreakOrder, Property::kInclusiveThreshold,
                           Property::kStrictDraw, Property::kScanOrder, Property::kRenormalisation};
  return imprecise || !(miss.suspects.has_any(laws) || step.fits_other_size());
}

// Every short length, with weight at the ends of the row, where vector loops have their tails.
void every_short_length(const Slot& slot) {
  slot.recipe.length = static_cast<std::uint32_t>(slot.ordinal % 260 + 1);
  slot.recipe.order = Order::kHeavyAtEdges;
  if (slot.ordinal % 3 != 0) slot.recipe.shape = Shape::kSparse;
  slot.recipe.draws = 16;
}

// Lengths around the widths of blocks, from 255 to 6,145.
void block_widths(const Slot& slot) {
  slot.recipe.length = slot.ordinal % 11 == 10
                           ? 300 + static_cast<std::uint32_t>(slot.recipe.seed % 4000)
                           : length_around_width(slot.ordinal, 8, 5);
  if (slot.ordinal < 120) focus_on_long_row(slot);
  slot.recipe.draws = slot.ordinal % 6 == 1 ? 96 : 8;
}

// Cumulative values up to 2^-1800 from a rounding midpoint.
void near_midpoints(const Slot& slot) {
  slot.recipe.structure = Structure::kNearMidpoint;
  slot.recipe.length = static_cast<std::uint32_t>(slot.ordinal % 36 + 1);
}

}  // namespace

PropertyRules reference_agreement() {
  return {
      .id = Property::kReferenceAgreement,
      .kind = PropertyKind::kLaw,
      .statement = "Each answer is the reference's, or one that the level's tolerance allows.",
      .specificity = 4,
      .tested_by = passes<Check::kStep>,
      .explains = explained_by_disagreement,
      .families = {
          {"any-recipe", {70, 800, 7000, 70000}, FamilySize::kShortRows, [](const Slot&) {}},
          {"every-short-length", {10, 130, 1040, 10400}, FamilySize::kFixed, every_short_length},
          {"block-widths", {6, 60, 300, 3000}, FamilySize::kFixed, block_widths},
          {"near-midpoints",
           {4, 36, 360, 3600},
           FamilySize::kFixed,
           near_midpoints,
           [](const Terms& terms) { return terms.level == Level::kExact; }}}};
}

}  // namespace nucert::harness
