// Stands for your own code: a repetition penalty, temperature, min-p and top-p, in that order.
#pragma once

#include <nucert/gtest.h>

#include <cmath>
#include <set>
#include <vector>

#include "my_top_p.h"

inline nucert::DrawnToken my_chain(std::vector<float> logits, const nucert_settings_v2& with,
                                   float draw) {
  std::set<std::int64_t> seen(with.prompt_tokens, with.prompt_tokens + with.prompt_count);
  seen.insert(with.output_tokens, with.output_tokens + with.output_count);
  const auto penalty = static_cast<float>(with.repetition_penalty);
  for (const std::int64_t id : seen) {
    if (id >= 0 && id < static_cast<std::int64_t>(logits.size()))
      logits[id] = logits[id] > 0 ? logits[id] / penalty : logits[id] * penalty;
  }

  const float top = *std::max_element(logits.begin(), logits.end());
  for (float& logit : logits) {
    logit = (logit - top) / static_cast<float>(with.temperature);
    if (std::exp(logit) < with.min_p) logit = -INFINITY;
  }
  const std::vector<int> kept = my_top_p(logits, static_cast<float>(with.top_p));

  float total = 0;
  for (const int id : kept) total += std::exp(logits[id]);
  std::size_t place = 0;
  for (float mass = 1; place + 1 < kept.size() && mass <= draw * total;)
    mass += std::exp(logits[kept[++place]]);
  return {.token = kept[place],
          .logprob = logits[kept[place]] - std::log(total),
          .kept = std::vector<std::int64_t>(kept.begin(), kept.end())};
}
