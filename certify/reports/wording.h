// What every form of the report says.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "certify/reports/scope.h"
#include "harness/model/text.h"

namespace nucert::harness {

// "Certified at level exact", with any departures and waivers.
std::string verdict_line(const Report& report, const Decision& decision);
// The sentences that follow it.
std::vector<std::string> verdict_notes(const Report& report, const Decision& decision,
                                       Detail detail = Detail::kWhole);

// As the user would write it: "--waive a,b", or in Python "waive=["a", "b"]".
std::string option_text(const Report& report, std::string_view flag, std::string_view keyword,
                        const std::vector<std::string>& values);

using Facts = std::vector<std::pair<std::string, std::string>>;
Facts run_facts(const Report& report);

// "1,204", or "3 (600,000 draws)".
std::string cases_text(const PropertyResult& result);

// The words of `nucert replay FILE` with this report's subject and terms.
std::vector<std::string> replay_words(const Report& report, const std::string& file);

}  // namespace nucert::harness
