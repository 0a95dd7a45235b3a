// The pictures of the HTML report, as inline SVG that takes its colours from the page.
#pragma once

#include <string>

#include "certify/run/verdict.h"

namespace nucert::harness {

std::string error_chart(const Ledger& ledger);

// Empty if the failing case has no valid row to draw.
std::string ranking_chart(const Finding& finding, const Terms& terms);

}  // namespace nucert::harness
