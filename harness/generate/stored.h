// Making stored cases and rows fit what a subject has declared.
#pragma once

#include <optional>

#include "harness/generate/form.h"

namespace nucert::harness {

// The case as it is, if the subject takes it; otherwise converted; or nothing if it cannot be.
std::optional<Case> fit_to_subject(const Case& stored, const Terms& terms);

std::optional<Values> fit_row(const Values& row, Input input, double temperature, const Form& form);

// The narrowest of these dtypes that holds the row exactly, or else the widest.
Dtype narrowest_holding(const Values& row, EnumSet<Dtype> dtypes);

}  // namespace nucert::harness
