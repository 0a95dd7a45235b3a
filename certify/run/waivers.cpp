#include "certify/run/waivers.h"

#include <algorithm>

#include "harness/generate/stored.h"
#include "harness/model/choice.h"

namespace nucert::harness {

void add_waiver(std::string_view what, std::string_view id, Properties& properties,
                Mistakes& mistakes) {
  const std::optional<Property> property = named<Property>(id);
  const std::optional<Mistake> mistake = named<Mistake>(id);
  if (mistake == Mistake::kUnknown || mistake == Mistake::kStaleState) {
    throw std::invalid_argument(
        std::string(what) + ": " + std::string(id) +
        " does not say which answers to expect, so waive the property that it breaks");
  }
  if (property) properties.add(*property);
  if (mistake) mistakes.add(*mistake);
  if (property || mistake) return;
  std::vector<std::string_view> ids(names_of<Property>().begin(), names_of<Property>().end());
  std::ranges::copy_if(names_of<Mistake>(), std::back_inserter(ids),
                       [](std::string_view name) { return !named<Property>(name); });
  throw std::invalid_argument(no_such_choice(what, id, ids));
}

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
