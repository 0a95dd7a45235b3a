// What a run should have shown and did not. Each doubt stands in the way of a certificate.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "certify/run/report.h"

namespace nucert::harness {

// From the report's setup, and from what a server cannot show.
Demands demands_of(const Report& report);

// Why no case can test the property on these terms.
std::optional<std::string> why_inapplicable(Property property, const Report& report);
// Why the cases that passed are too few to say that it holds.
std::optional<std::string> why_unproven(Property property, const Report& report);

std::vector<std::string> doubts_about(const Report& report);

}  // namespace nucert::harness
