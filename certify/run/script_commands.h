// The script of a scenario, as a sequence of RapidCheck's stateful commands.
#pragma once

#include <cstdint>
#include <vector>

#include "harness/model/scenario.h"

namespace nucert::harness {

// For ScenarioRecipe::commands.
std::vector<Event> draw_commands(std::uint64_t seed);

}  // namespace nucert::harness
