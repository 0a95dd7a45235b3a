// Random changes to a case of one row, for finding out which of its traits a failure needs.
#pragma once

#include <optional>

#include "harness/generate/random.h"
#include "harness/model/subject.h"

namespace nucert::harness::diagnose {

// The case after one or two changes, or nothing if the subject cannot take that.
std::optional<Case> varied_case(const Case& request, const Terms& terms, Random& random);

}  // namespace nucert::harness::diagnose
