#include "properties/properties.h"

#include "properties/definitions.h"

namespace nucert::harness {

const PropertyTable& all_properties() {
#define NUCERT_RULES(enumerator, definition) definition(),
  static const PropertyTable table({NUCERT_PROPERTIES(NUCERT_RULES)});
#undef NUCERT_RULES
  return table;
}

// Each link but top-p has a property, whose ID is the link's name with hyphens.
Property property_of(Link link) {
  return named<Property>(with_hyphens(std::string(name_of(link))))
      .value_or(Property::kNucleusMinimality);
}

std::optional<std::string> ruled_out(Property property, const Terms& terms) {
  // The tables of scenarios are short and plain, so they reach no boundary and no extreme.
  using enum Property;
  constexpr Properties kOnlyOnRows = {
      kRoundingFallback, kInclusiveThreshold, kStrictDraw,        kRenormalisation,
      kScanOrder,        kStability,          kLongRows,          kCallIndependence,
      kRepeatability,    kBatchInvariance,    kBatchIndependence, kValidation,
      kLinkOrder,        kReturnedValues,     kDrawPerStep,       kOneDrawPerToken};
  if (terms.subject.takes_only_scenarios() && kOnlyOnRows.has(property))
    return "needs an op that takes rows";
  Needs needs(terms);
  if (info(property).needs != nullptr) info(property).needs(needs);
  return needs.unmet();
}

}  // namespace nucert::harness
