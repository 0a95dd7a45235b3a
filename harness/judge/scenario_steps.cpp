#include "harness/judge/scenario_steps.h"

#include <algorithm>
#include <set>

#include "harness/judge/streams.h"
#include "harness/model/scenario_rules.h"

namespace nucert::harness {
namespace {

void add_tokens(Pool& pool, std::span<const Id> tokens) {
  pool.answer.tokens.insert(pool.answer.tokens.end(), tokens.begin(), tokens.end());
  pool.question.count = std::ssize(pool.answer.tokens);
}

}  // namespace

Case step_after(const Case& scenario, const ScenarioRequest& request, std::span<const Id> output) {
  Case step{.op = Op::kSampleSeeded,
            .settings = request.settings,
            .dtype = scenario.dtype,
            .rows = {masked_row(scenario, request, output)},
            .count = 1};
  if (reference::reads_history(step.settings)) {
    step.settings.output_tokens.assign(output.begin(), output.end());
  } else {
    step.settings.prompt_tokens.clear();
  }
  return step;
}

Pools::Pools(const Case& scenario, const Reply& reply) {
  std::set<std::int64_t> seeds;
  for (std::size_t index = 0; index < reply.replies.size(); ++index) {
    const std::optional<std::int64_t> seed = scenario.scenario.requests[index].seed;
    // Two requests with one seed are not independent. And where a request is cut off may depend on
    // drafts that lie beyond its last token, as when an engine verifies a block at once.
    if ((!seed || seeds.insert(*seed).second) &&
        !scenario.scenario.has({Event::Kind::kRemove, index}))
      add_request(scenario, index, reply.replies[index]);
  }
}

void Pools::add_request(const Case& scenario, std::size_t index, const Reply& reply) {
  const ScenarioRequest& request = scenario.scenario.requests[index];
  const std::span<const Id> tokens = reply.tokens;
  std::map<decltype(gathered_)::key_type, Pool> own;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    Case step = step_after(scenario, request, tokens.first(at));
    if (tokens[at] < 0 || tokens[at] >= std::ssize(step.rows.front())) break;
    step.settings.logprobs.reset();
    // No request has a negative seed, so these stand for independent draws.
    step.seed = request.seed.value_or(-1 - static_cast<std::int64_t>(index));
    std::pair key(step.rows.front(), step.settings.output_tokens);
    const auto pool = own.try_emplace(std::move(key), Pool{std::move(step), {}, index}).first;
    add_tokens(pool->second, tokens.subspan(at, 1));
  }
  for (auto& [key, pool] : own) {
    const bool few = pool.answer.tokens.size() < kLeastDraws;
    const auto [first, last] = gathered_.equal_range(key);
    const auto alike =
        std::find_if(first, last, [&settings = pool.question.settings](const auto& one) {
          return one.second->question.settings == settings;
        });
    if (few && alike != last) {
      add_tokens(*alike->second, pool.answer.tokens);
      continue;
    }
    pools_.push_back(std::move(pool));
    if (few) gathered_.emplace(key, &pools_.back());
  }
}

}  // namespace nucert::harness
