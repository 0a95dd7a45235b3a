// How many steps a loop takes, and what each works on. Their cases are those of eos_stop.cpp.
#include "properties/definitions.h"

namespace nucert::harness {

namespace {

bool explains_by_limit(const Miss& miss) {
  const Case& request = miss.request;
  switch (miss.check) {
    case Check::kStopAtLimit:
      return true;
    case Check::kStopAtEos:
      return miss.beside_limit;
    case Check::kEarlyStop:
      return miss.beside_limit || !miss.eos_possible;
    case Check::kReply:
      // The limit, the rows and the draws do not all end together.
      return request.generates() && miss.symptom != Reply::Kind::kHang &&
             (request.max_new_tokens != static_cast<std::int64_t>(request.rows.size()) ||
              request.tokens_due() != request.rows.size());
    default:
      return false;
  }
}

}  // namespace

PropertyRules length_limit() {
  return {
      .id = Property::kLengthLimit,
      .kind = PropertyKind::kLaw,
      .statement = "Without EOS, a loop ends at max_new_tokens, or when its rows or draws run out.",
      .specificity = 19,
      .needs = [](Needs& needs) { needs.loop(); },
      .tested_by = passes<Check::kStopAtLimit>,
      .explains = explains_by_limit};
}

PropertyRules draw_per_step() {
  return {.id = Property::kDrawPerStep,
          .kind = PropertyKind::kLaw,
          .statement = "Step t of a loop uses row t and draw t.",
          .specificity = 9,
          .least_cases = kLeastExposingCases,
          .needs = [](Needs& needs) { needs.loop().tokens(2); },
          .tested_by = passes<Check::kLaterSteps>,
          .explains =
              [](const Miss& miss) { return miss.check == Check::kStep && miss.loop_step > 0; }};
}

}  // namespace nucert::harness
