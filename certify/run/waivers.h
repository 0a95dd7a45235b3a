// What a waiver excuses.
#pragma once

#include <optional>

#include "properties/properties.h"

namespace nucert::harness {

bool has_unwaived(const Assessment& assessment, Properties waived);

// Whether the waiver says what is wrong with the failure's cases. That of a symptom, such as
// valid-reply, does not, so it cannot stand in for coverage.
bool names_a_cause(const Failure& failure, Properties waived);

// The trial with each waived circumstance, such as top-k, taken out; or nothing if it has none, or
// the subject cannot take the result. A fault that is still there has another cause.
std::optional<Trial> without_waived(const Trial& trial, Properties waived, const Terms& terms);

}  // namespace nucert::harness
