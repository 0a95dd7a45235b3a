// Which scenarios are valid, and what each asks of an engine.
#pragma once

#include <optional>
#include <string>

#include "harness/model/subject.h"

namespace nucert::harness {

// These bound the time that one case can take. Each is far above what the generators send.
inline constexpr std::size_t kMostScenarioRequests = 4096;
inline constexpr std::size_t kMostEvents = 65536;
inline constexpr std::int64_t kMostScenarioTokens = 1 << 20;  // In all its requests.
inline constexpr std::int64_t kMostDraftTokens = 64;

// What is wrong with a case of the op scenario, if anything.
std::optional<std::string> flaw_of_scenario(const Case& scenario);

// Those of kScenarioFeatures that it uses.
EnumSet<Feature> features_in(const Scenario& scenario);

// Whether anything happens to a request beyond being added and run: a neighbour, or a preemption.
bool has_company(const Scenario& scenario);

// The logits that the chain is given after this output.
Values masked_row(const Case& scenario, const ScenarioRequest& request, std::span<const Id> output);

}  // namespace nucert::harness
