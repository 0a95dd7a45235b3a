#include "certify/run/waivers.h"

#include <algorithm>

#include "harness/generate/stored.h"

namespace nucert::harness {

bool has_unwaived(const Assessment& assessment, Properties waived) {
  return std::any_of(assessment.failures.begin(), assessment.failures.end(),
                     [&](const Failure& failure) { return !failure.suspects.has_any(waived); });
}

bool names_a_cause(const Failure& failure, Properties waived) {
  return std::ranges::any_of((failure.suspects & waived).members(), [](Property property) {
    return info(property).kind != PropertyRules::Kind::kSymptom;
  });
}

std::optional<Trial> without_waived(const Trial& trial, Properties waived, const Terms& terms) {
  Trial variant;
  for (Case request : trial) {
    for (const Property property : waived.members()) {
      if (info(property).remove == nullptr) continue;
      for (Case& member : request.members()) info(property).remove(member);
    }
    std::optional<Case> fitted = fit_to_subject(request, terms);
    if (!fitted) return std::nullopt;
    variant.push_back(std::move(*fitted));
  }
  return variant == trial ? std::nullopt : std::optional(std::move(variant));
}

}  // namespace nucert::harness
