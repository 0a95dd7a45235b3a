// What every form of the report says, and how outside text is made safe for each.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "properties/run/report.h"

namespace nucert::harness {

// Control characters, direction overrides and bytes that are not UTF-8 become visible escapes.
// Line feeds stay only if `keep_lines`.
std::string printable(std::string_view text, bool keep_lines = false);
// Also escapes the characters that mean something in HTML and XML.
std::string markup_safe(std::string_view text);
// For people to read and paste: control characters are escaped in a way that needs Bash or Zsh.
std::string shell_words(const std::vector<std::string>& words);
// For /bin/sh: control characters stay as they are.
std::string posix_words(const std::vector<std::string>& words);

// "Certified at level exact", with any departures and waivers.
std::string verdict_line(const Report& report, const Decision& decision);
// The sentences that follow it.
std::vector<std::string> verdict_notes(const Report& report, const Decision& decision);

using Facts = std::vector<std::pair<std::string, std::string>>;
Facts run_facts(const Report& report);
// The case, what was allowed, what came back and the likely mistake.
Facts finding_facts(const Finding& finding);

// "1,204", or "3 (600,000 draws)".
std::string cases_text(const PropertyResult& result);
std::string grouped(std::uint64_t number);

// The words of `nucert replay FILE` with this report's subject and terms.
std::vector<std::string> replay_words(const Report& report, const std::string& file);

}  // namespace nucert::harness
