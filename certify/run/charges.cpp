#include "certify/run/charges.h"

#include <algorithm>
#include <tuple>

#include "harness/shrink/shrink.h"

namespace nucert::harness {
namespace {

Charge charge_of(Property property, const std::vector<const FailureGroup*>& groups) {
  // The best example is short, and points to this property when it is replayed alone.
  const auto awkwardness = [&](const Occurrence& occurrence) {
    return std::tuple(occurrence.values > kFewTokens,
                      likeliest(occurrence.failure.suspects) != property, occurrence.values,
                      occurrence.index);
  };
  Charge charge{property};
  for (const FailureGroup* group : groups) {
    if (!group->first.failure.suspects.has(property)) continue;
    charge.groups.push_back(group);
    charge.count += group->count;
    charge.common = charge.common & group->first.failure.suspects;
    if (charge.first == nullptr || group->first.index < charge.first->index)
      charge.first = &group->first;
    if (charge.smallest == nullptr || awkwardness(group->smallest) < awkwardness(*charge.smallest))
      charge.smallest = &group->smallest;
  }
  return charge;
}

}  // namespace

Property likeliest(Properties suspects) {
  const std::vector<Property> members = suspects.members();
  return *std::max_element(members.begin(), members.end(), [](Property a, Property b) {
    return info(a).specificity < info(b).specificity;
  });
}

// Greedy set cover. Failures that no waiver explains are covered first, so the verdict depends on
// each failure alone, and is the same however the run was divided.
std::vector<Charge> charges_for(const Tally& tally, Properties waived) {
  std::vector<const FailureGroup*> left;
  left.reserve(tally.groups.size());
  for (const auto& [suspects, group] : tally.groups) left.push_back(&group);
  std::vector<Charge> charges;
  while (!left.empty()) {
    Properties eligible;
    for (const FailureGroup* group : left) {
      const Properties suspects = group->first.failure.suspects;
      if (!suspects.has_any(waived)) eligible |= suspects;
    }
    Charge best{};
    for (const Property property : (eligible.empty() ? waived : eligible).members()) {
      const Charge charge = charge_of(property, left);
      if (std::pair(charge.count, info(property).specificity) >
          std::pair(best.count, info(best.property).specificity))
        best = charge;
    }
    best.common = waived.has(best.property) ? Properties{best.property} : best.common - waived;
    charges.push_back(best);
    std::erase_if(left, [&](const FailureGroup* group) {
      return group->first.failure.suspects.has(best.property);
    });
  }
  return charges;
}

}  // namespace nucert::harness
