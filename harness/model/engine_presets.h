// What --like stands for. docs/engines.md says how each was checked against its engine.
#pragma once

#include <span>
#include <string_view>

#include "harness/model/subject.h"

namespace nucert::harness {

struct EnginePreset {
  std::string_view name;
  Chain chain;
  HistoryRules history;
  std::optional<Point> logprobs;
  Departures departures;
};

std::span<const EnginePreset> engine_presets();
// Throws std::invalid_argument, which lists the names.
const EnginePreset& engine_preset(std::string_view name);

}  // namespace nucert::harness
