// One run of an engine that decodes many requests at once. docs/scenarios.md gives its laws.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "reference/constraints.h"

namespace nucert::harness {

using reference::Constraints;

struct ScenarioRequest {
  // Its prompt is here, and is never empty. All requests share a chain, history rules and logprobs.
  reference::Settings settings;
  std::optional<std::int64_t> seed;
  std::int64_t max_new_tokens = 1;
  Constraints constraints;

  // The token whose row comes next.
  reference::Id last_token(std::span<const reference::Id> output) const {
    return output.empty() ? settings.prompt_tokens.back() : output.back();
  }
  bool is_over(std::span<const reference::Id> output) const {
    return std::ssize(output) >= max_new_tokens ||
           (!output.empty() && constraints.stops_at(output.back()));
  }
  bool operator==(const ScenarioRequest&) const = default;
};

struct Event {
  enum class Kind { kAdd, kStep, kRemove, kPreempt };

  Kind kind;
  std::size_t number;  // Of steps, or else of a request.

  bool operator==(const Event&) const = default;
};

// All but the model's own table, which is the rows of the Case that holds this.
struct Scenario {
  std::vector<ScenarioRequest> requests;
  std::vector<Event> script;
  std::int64_t draft_tokens = 0;
  std::vector<std::vector<double>> draft_rows;

  bool has(Event event) const;
  bool has(Event::Kind kind) const;
  // The same model with one request, which is added and left to run.
  Scenario alone(std::size_t request) const;
  // The script loses its events, and the later requests are numbered afresh.
  void erase(std::size_t request);

  bool operator==(const Scenario&) const = default;
};

}  // namespace nucert::harness
