// A scenario in words, for a finding.
#pragma once

#include <string>

#include "harness/model/case.h"

namespace nucert::harness {

// "A" to "Z", then "A1" and so on.
std::string request_name(std::size_t request);

// Labelled lines: the script, as in "add A (prompt [0], greedy, max_new_tokens 2); step; remove A",
// under the given label, and then the tables.
std::vector<std::pair<std::string, std::string>> story_of(const Case& scenario,
                                                          const std::string& label);

}  // namespace nucert::harness
