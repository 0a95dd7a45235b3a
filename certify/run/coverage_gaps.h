// What a run should have judged and did not. Each gap stands in the way of a certificate.
#pragma once

#include <string>
#include <vector>

#include "certify/run/report.h"

namespace nucert::harness {

// Whether the run must reach every cell of the grid, and each property's least number of cases.
bool demands_coverage(const Report& report);

// The cells that apply, and in which no case passed or was excused.
std::vector<Cell> starved_cells(const Report& report);

std::vector<std::string> coverage_gaps(const Report& report);

}  // namespace nucert::harness
