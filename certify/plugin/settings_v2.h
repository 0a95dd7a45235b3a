// A request's settings as a nucert_settings_v2, for plugins and for GoogleTest.
#pragma once

#include <vector>

#include "harness/model/case.h"
#include "nucert/plugin.h"

namespace nucert::harness {

// Owns the names that the struct points to.
class SettingsV2 {
 public:
  // `place` copies a vector that is not empty to where the sampler will read it, and returns that.
  template <class Place>
  SettingsV2(const Settings& settings, const Place& place) {
    std::vector<Id> bias_tokens;
    Values bias_values;
    for (const Bias& entry : settings.logit_bias) {
      bias_tokens.push_back(entry.token);
      bias_values.push_back(entry.bias);
    }
    for (const Link link : settings.chain) chain_.push_back(c_string(link));
    const auto list = [&](const auto& values) { return values.empty() ? nullptr : place(values); };
    const HistoryRules& history = settings.history;
    native_ = {.size = sizeof native_,
               .top_p = settings.top_p,
               .temperature = settings.temperature,
               .top_k = settings.top_k,
               .min_p = settings.min_p,
               .repetition_penalty = settings.repetition_penalty,
               .presence_penalty = settings.presence_penalty,
               .frequency_penalty = settings.frequency_penalty,
               .bias_tokens = list(bias_tokens),
               .bias_values = list(bias_values),
               .bias_count = bias_tokens.size(),
               .prompt_tokens = list(settings.prompt_tokens),
               .prompt_count = settings.prompt_tokens.size(),
               .output_tokens = list(settings.output_tokens),
               .output_count = settings.output_tokens.size(),
               .chain = chain_.data(),
               .chain_length = chain_.size(),
               .logprobs = settings.logprobs ? c_string(*settings.logprobs) : nullptr,
               .repetition_reads_prompt = history.repetition_penalty == Reads::kAll,
               .presence_reads_prompt = history.presence_penalty == Reads::kAll,
               .frequency_reads_prompt = history.frequency_penalty == Reads::kAll,
               .window = history.window};
  }
  SettingsV2(const SettingsV2&) = delete;
  SettingsV2& operator=(const SettingsV2&) = delete;

  const nucert_settings_v2& native() const { return native_; }

 private:
  // Every name is a whole string literal, so it ends with a null.
  template <class Enum>
  static const char* c_string(Enum value) {
    return name_of(value).data();
  }

  std::vector<const char*> chain_;
  nucert_settings_v2 native_;
};

}  // namespace nucert::harness
