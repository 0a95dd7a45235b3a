// The production sampler, in the shapes that the five named properties are stated for.
#pragma once

#include "nucert/properties.h"
#include "nucert/sampler.h"

namespace nucert::property {

inline std::vector<Id> production_filter(const Step& step) {
  Sampler sampler;
  const std::span kept = sampler.nucleus(step.logits, {.top_p = step.top_p});
  return {kept.begin(), kept.end()};
}

inline std::vector<Id> production_loop(const Generation& given) {
  const std::vector tokens = top_p_sampling(given.step_logits, given.draws, given.top_p,
                                            given.eos_token_id, given.max_new_tokens);
  return {tokens.begin(), tokens.end()};
}

}  // namespace nucert::property
