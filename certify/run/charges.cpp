#include "certify/run/charges.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "harness/shrink/shrink.h"

namespace nucert::harness {
namespace {

Charge charge_of(Property property, const std::vector<const FailureGroup*>& groups) {
  // The best example is short, and points to this property when it is replayed alone.
  const auto awkwardness = [&](const Occurrence& occurrence) {
    return std::tuple(occurrence.trial.values > kFewTokens,
                      likeliest(occurrence.failure.suspects) != property, occurrence.trial.values,
                      occurrence.trial);
  };
  Charge charge{property};
  for (const FailureGroup* group : groups) {
    if (!group->first.failure.suspects.has(property)) continue;
    charge.groups.push_back(group);
    charge.count += group->trials.size();
    charge.common = charge.common & group->first.failure.suspects;
    if (charge.first == nullptr || group->first.trial < charge.first->trial)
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

// Greedy set cover. Each failure must have a suspect that is eligible.
std::vector<Charge> charges_for(const FailureGroups& groups, Properties eligible) {
  std::vector<const FailureGroup*> left;
  left.reserve(groups.size());
  for (const auto& [suspects, group] : groups) left.push_back(&group);
  std::vector<Charge> charges;
  while (!left.empty()) {
    Charge best{};
    for (const Property property : eligible.members()) {
      const Charge charge = charge_of(property, left);
      if (std::pair(charge.count, info(property).specificity) >
          std::pair(best.count, info(best.property).specificity))
        best = charge;
    }
    std::set<std::uint64_t> cases;
    for (const FailureGroup* group : best.groups) {
      for (const TrialAt& trial : group->trials) cases.insert(trial.index);
    }
    best.cases = cases.size();
    charges.push_back(best);
    std::erase_if(left, [&](const FailureGroup* group) {
      return group->first.failure.suspects.has(best.property);
    });
  }
  return charges;
}

}  // namespace nucert::harness
