#include "properties/properties.h"

#include "properties/definitions.h"

namespace nucert::harness {

const PropertyTable& all_properties() {
  static const PropertyTable table({nucleus_minimality(),
                                    tie_break_order(),
                                    eos_stop(),
                                    no_input_mutation(),
                                    rounding_fallback(),
                                    reference_agreement(),
                                    inclusive_threshold(),
                                    strict_draw(),
                                    renormalisation(),
                                    scan_order(),
                                    length_limit(),
                                    draw_per_step(),
                                    stability(),
                                    masks(),
                                    temperature(),
                                    greedy(),
                                    top_k(),
                                    long_rows(),
                                    call_independence(),
                                    batch_invariance(),
                                    validation(),
                                    frequencies(),
                                    token_independence(),
                                    batch_independence(),
                                    seeding(),
                                    one_draw_per_token(),
                                    reads_in_bounds(),
                                    valid_reply(),
                                    no_crash(),
                                    no_hang(),
                                    repeatability(),
                                    min_p(),
                                    logit_bias(),
                                    repetition_penalty(),
                                    presence_penalty(),
                                    frequency_penalty(),
                                    link_order(),
                                    log_probability(),
                                    returned_values(),
                                    request_independence(),
                                    mask_obedience(),
                                    lossless_speculation(),
                                    views(),
                                    extreme_noise()});
  return table;
}

// Each link but top-p has a property, whose ID is the link's name with hyphens.
Property property_of(Link link) {
  std::string id(name_of(link));
  std::replace(id.begin(), id.end(), '_', '-');
  return named<Property>(id).value_or(Property::kNucleusMinimality);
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
