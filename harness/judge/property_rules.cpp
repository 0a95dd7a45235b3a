#include "harness/judge/property_rules.h"

#include <algorithm>

namespace nucert::harness {

PropertyTable::PropertyTable(std::vector<PropertyRules> rules) : rules_(std::move(rules)) {
  std::stable_sort(
      rules_.begin(), rules_.end(),
      [](const PropertyRules& a, const PropertyRules& b) { return a.specificity > b.specificity; });
}

const PropertyRules& PropertyTable::operator[](Property id) const {
  const auto found = std::find_if(rules_.begin(), rules_.end(),
                                  [&](const PropertyRules& rules) { return rules.id == id; });
  return rules_.at(static_cast<std::size_t>(found - rules_.begin()));
}

void PropertyTable::credit(const Pass& pass, Properties& reached) const {
  for (const PropertyRules& rules : rules_) {
    if (!reached.has(rules.id) && rules.tested_by(pass)) reached.add(rules.id);
  }
}

Properties PropertyTable::suspects_of(Miss miss) const {
  for (const PropertyRules& rules : rules_) miss.suspects.add_if(rules.id, rules.explains(miss));
  return miss.suspects;
}

}  // namespace nucert::harness
