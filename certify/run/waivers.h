// What a waiver excuses.
#pragma once

#include <optional>

#include "harness/diagnose/mistake.h"
#include "properties/properties.h"

namespace nucert::harness {

// Adds the property or the mistake that has this ID; link-order is both. Throws
// std::invalid_argument, which begins with `what`, if there is none.
void add_waiver(std::string_view what, std::string_view id, Properties& properties,
                Mistakes& mistakes);

bool has_unwaived(const Assessment& assessment, Properties waived);

// Whether the waiver says what is wrong with the failure's cases. That of a symptom, such as
// valid-reply, does not, so it cannot stand in for coverage.
bool names_a_cause(const Failure& failure, Properties waived);

// The trial with each waived circumstance, such as top-k, taken out; or nothing if it has none, or
// the subject cannot take the result. A fault that is still there has another cause.
std::optional<Trial> without_waived(const Trial& trial, Properties waived, const Terms& terms);

}  // namespace nucert::harness
