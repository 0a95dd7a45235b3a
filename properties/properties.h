// Every property. Each has a file in this folder, or shares one with its close kin. The five that
// the project is named for are also stated in RapidCheck, in statements/.
#pragma once

#include <optional>
#include <string>

#include "harness/judge/assessment.h"

namespace nucert::harness {

const PropertyTable& all_properties();
inline const PropertyRules& info(Property property) { return all_properties()[property]; }

// The property that says that this link is applied rightly.
Property property_of(Link link);

// If these terms rule the property out, what would enable it.
std::optional<std::string> ruled_out(Property property, const Terms& terms);

// Judges a trial by every property.
inline Assessment assess(const Trial& trial, std::span<const Reply> replies, const Terms& terms) {
  return assess(trial, replies, terms, all_properties());
}

}  // namespace nucert::harness
