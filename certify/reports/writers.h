// The report for a terminal, for a CI server and for a browser.
#pragma once

#include <functional>
#include <string>

#include "certify/reports/finding_text.h"

namespace nucert::harness {

// The shell command, or the line of Python, that replays a finding.
using ReplayCommand = std::function<std::string(const Finding&)>;

// Labelled lines for a terminal.
std::string facts_text(const Facts& facts, int indent, int label_width);

std::string write_text_report(const Report& report, const ReplayCommand& replay, bool colour,
                              Detail detail);
std::string write_junit_report(const Report& report, const ReplayCommand& replay);
std::string write_html_report(const Report& report, const ReplayCommand& replay);
// One finding, for someone who does not have nucert. `script` names the file that shows it, if any.
std::string write_markdown_report(const MistakeFinding& mistake, const Report& report,
                                  const std::string& script);

}  // namespace nucert::harness
