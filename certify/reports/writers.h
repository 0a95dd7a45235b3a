// The report for a terminal, for a CI server and for a browser.
#pragma once

#include <functional>
#include <string>

#include "certify/reports/finding_text.h"

namespace nucert::harness {

// The shell command that replays a finding.
using ReplayCommand = std::function<std::string(const Finding&)>;

// Labelled lines for a terminal.
std::string facts_text(const Facts& facts, int indent, int label_width);

std::string write_text_report(const Report& report, const ReplayCommand& replay, bool colour);
std::string write_junit_report(const Report& report, const ReplayCommand& replay);
std::string write_html_report(const Report& report, const ReplayCommand& replay);

}  // namespace nucert::harness
