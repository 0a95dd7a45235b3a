// What every form of the report says.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "certify/run/verdict.h"

namespace nucert::harness {

// "Certified at level exact", with any departures and waivers.
std::string verdict_line(const Report& report, const Decision& decision);
// The sentences that follow it.
std::vector<std::string> verdict_notes(const Report& report, const Decision& decision);

using Facts = std::vector<std::pair<std::string, std::string>>;
Facts run_facts(const Report& report);

// "1,204", or "3 (600,000 draws)".
std::string cases_text(const PropertyResult& result);
std::string grouped(std::uint64_t number);

// The words of `nucert replay FILE` with this report's subject and terms.
std::vector<std::string> replay_words(const Report& report, const std::string& file);

}  // namespace nucert::harness
