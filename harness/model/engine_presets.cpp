#include "harness/model/engine_presets.h"

#include "harness/model/choice.h"

namespace nucert::harness {
namespace {

using enum Link;
using enum Departure;

constexpr HistoryRules last_tokens(std::int64_t window) {
  return {Reads::kAll, Reads::kAll, Reads::kAll, window};
}

constexpr EnginePreset kEngines[] = {
    {"llama.cpp",
     {kLogitBias, kRepetitionPenalty, kPresencePenalty, kFrequencyPenalty, kTopK, kTopP, kMinP,
      kTemperature},
     last_tokens(64),
     Point::kRaw,
     {kAnyTie}},
    // On CUDA, vLLM and SGLang use FlashInfer, whose cuts keep every token that ties.
    {"vllm",
     {kLogitBias, kRepetitionPenalty, kPresencePenalty, kFrequencyPenalty, kTemperature, kMinP,
      kTopK, kTopP},
     {},
     Point::kRaw,
     {kAnyTie, kTopKKeepsTies, kTopPKeepsTies, kInPlace, kTinyTemperatureGreedy}},
    // Top-k and top-p each cut the whole row, which is the same as top-p first.
    {"sglang",
     {kPresencePenalty, kFrequencyPenalty, kRepetitionPenalty, kLogitBias, kTemperature, kTopP,
      kTopK, kMinP},
     {.repetition_penalty = Reads::kOutput},
     reference::point_after(kTemperature),
     {kAnyTie, kTopKKeepsTies, kTopPKeepsTies, kStrictThreshold, kTinyTemperatureGreedy}},
    {"transformers",
     {kLogitBias, kRepetitionPenalty, kTemperature, kTopK, kTopP, kMinP},
     {},
     std::nullopt,
     {kAnyTie, kTopKKeepsTies}},
    {"mlx-lm",
     {kLogitBias, kRepetitionPenalty, kPresencePenalty, kFrequencyPenalty, kTopP, kMinP, kTopK,
      kTemperature},
     last_tokens(20),
     reference::point_after(kFrequencyPenalty),
     {kAnyTie, kTopPKeepsTies}},
};

}  // namespace

std::span<const EnginePreset> engine_presets() { return kEngines; }

const EnginePreset& engine_preset(std::string_view name) {
  std::vector<std::string_view> names;
  for (const EnginePreset& engine : kEngines) {
    if (engine.name == name) return engine;
    names.push_back(engine.name);
  }
  throw std::invalid_argument(no_such_choice("--like", name, names));
}

}  // namespace nucert::harness
