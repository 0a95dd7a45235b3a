// The ways of giving no answer at all. Every step that is answered rightly tests them.
#include "properties/definitions.h"

namespace nucert::harness {

PropertyRules valid_reply() {
  return {.id = Property::kValidReply,
          .kind = PropertyKind::kSymptom,
          .statement = "A valid request gets an answer of the right form.",
          .specificity = 1,
          .tested_by = passes<Check::kStep>,
          .explains = [](const Miss& miss) {
            return miss.outside_row ||
                   (miss.check == Check::kReply && miss.symptom != Reply::Kind::kCrash &&
                    miss.symptom != Reply::Kind::kHang);
          }};
}

PropertyRules no_crash() {
  return {.id = Property::kNoCrash,
          .kind = PropertyKind::kSymptom,
          .statement = "No valid request kills the subject.",
          .specificity = 1,
          .tested_by = passes<Check::kStep>,
          .explains = [](const Miss& miss) {
            return miss.check == Check::kReply && miss.symptom == Reply::Kind::kCrash;
          }};
}

PropertyRules no_hang() {
  return {.id = Property::kNoHang,
          .kind = PropertyKind::kSymptom,
          .statement = "Every valid request is answered in time.",
          .specificity = 30,
          .tested_by = passes<Check::kStep>,
          .explains = [](const Miss& miss) {
            return miss.check == Check::kReply && miss.symptom == Reply::Kind::kHang;
          }};
}

}  // namespace nucert::harness
