// A generation loop with no batch, as the subject of scenarios. It runs each request to its end.
#include <random>

#include <nucert/gtest.h>

#include "my_top_p.h"

namespace {

std::vector<std::int64_t> my_generate(const nucert_scenario_v2& model,
                                      const nucert_scenario_request_v2& request) {
  const nucert_settings_v2& settings = *request.settings;
  std::mt19937_64 generator(request.seed);
  std::vector<std::int64_t> tokens;
  std::int64_t last = settings.prompt_tokens[settings.prompt_count - 1];
  do {
    const double* row = model.rows[last % model.row_count];
    std::vector<float> logits(row, row + model.length);
    if (std::ssize(tokens) < request.min_tokens && request.eos_token_id >= 0)
      logits[request.eos_token_id] = -INFINITY;
    const std::vector<int> kept = my_top_p(logits, static_cast<float>(settings.top_p));
    std::vector<float> weights;
    weights.reserve(kept.size());
    for (const int id : kept) weights.push_back(std::exp(logits[id] - logits[kept.front()]));
    tokens.push_back(
        last = kept[std::discrete_distribution(weights.begin(), weights.end())(generator)]);
  } while (last != request.eos_token_id && std::ssize(tokens) < request.max_new_tokens);
  return tokens;
}

std::vector<std::vector<std::int64_t>> play(const nucert_scenario_v2& scenario) {
  std::vector<std::vector<std::int64_t>> replies(scenario.request_count);
  for (std::size_t index = 0; index < replies.size(); ++index)
    replies[index] = my_generate(scenario, *scenario.requests[index]);
  return replies;
}

}  // namespace

NUCERT_TESTS(MyEngine, play, {.features = {"masks", "min_tokens"}});
