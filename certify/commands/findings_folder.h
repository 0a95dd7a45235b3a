// A folder with a Markdown report on each finding, and a script that shows it without nucert.
#pragma once

#include <string>

#include "certify/run/report.h"

namespace nucert::harness {

// Takes out what an earlier run wrote there, and replaces nothing else. Throws InputError.
void write_findings(const Report& report, const std::string& folder);

}  // namespace nucert::harness
