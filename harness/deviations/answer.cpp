#include "harness/deviations/answer.h"

#include <algorithm>

#include "harness/judge/request_check.h"
#include "harness/judge/scenario_steps.h"

namespace nucert::harness::diagnose {
namespace {

template <class Item>
void append(std::vector<Item>& items, const std::vector<Item>& more) {
  items.insert(items.end(), more.begin(), more.end());
}

bool same_question(const Case& a, const Case& b) {
  return a.op == b.op && a.dtype == b.dtype && a.settings == b.settings && a.rows == b.rows;
}

Case step_of(const Case& loop, std::size_t step, std::span<const Id> made) {
  Case request{.op = loop.seeded() ? Op::kSampleSeeded : Op::kSample,
               .settings = reference::reads_history(loop.settings) ? loop.settings_after(made)
                                                                   : loop.settings,
               .dtype = loop.dtype,
               .rows = {loop.rows[step]},
               .uniform_draws = loop.uniform_draws,
               .seed = loop.seed,
               .count = loop.seeded() ? 1 : 0};
  if (!loop.seeded()) request.draws = {loop.draws[step]};
  return request;
}

// The token that failed, or else all that were counted.
std::vector<Answer> answers_in_scenario(const Case& scenario, const Reply& reply,
                                        const Failure& failure) {
  std::vector<Answer> answers;
  if (failure.check == Check::kReply) return answers;
  if (failure.token_index) {
    const std::size_t at = *failure.token_index;
    const Reply& own = reply.replies[failure.row_index];
    if (at == own.tokens.size()) return answers;
    answers.push_back({step_after(scenario, scenario.scenario.requests[failure.row_index],
                                  std::span(own.tokens).first(at)),
                       Reply::answer({own.tokens[at]})});
    if (at < own.logprobs.size()) answers.back().reply.logprobs = {own.logprobs[at]};
    keep_only(failure.check, answers.back().reply);
    return answers;
  }
  const Pools pools(scenario, reply);
  for (const Pool& one : pools.all()) {
    const auto same = std::ranges::find_if(
        answers, [&](const Answer& answer) { return same_question(answer.request, one.question); });
    same == answers.end() ? answers.push_back({one.question, one.answer})
                          : pool(*same, {one.question, one.answer});
  }
  return answers;
}

}  // namespace

void keep_only(Check check, Reply& reply) {
  if (check != Check::kValues) reply.returned.reset();
  if (check == Check::kLogProbability) return;
  reply.logprobs.clear();
  reply.listed.clear();
}

void pool(Answer& answer, const Answer& more) {
  if (answer.reply.kind != Reply::Kind::kAnswer) return;
  if (more.reply.kind != Reply::Kind::kAnswer) {
    answer = more;
    return;
  }
  answer.request.count += more.request.count;
  append(answer.request.draws, more.request.draws);
  append(answer.reply.tokens, more.reply.tokens);
  append(answer.reply.logprobs, more.reply.logprobs);
}

std::vector<Answer> answers_to(const Case& request, const Reply& reply) {
  if (!request.generates()) return {{request, reply}};
  const std::size_t due = request.tokens_due();
  std::vector<Answer> answers;
  if (reply.kind != Reply::Kind::kAnswer) {
    // An error does not say at which step it came, so the first speaks for them all.
    if (due > 0) answers.push_back({step_of(request, 0, {}), reply});
    return answers;
  }
  for (std::size_t step = 0; step < std::min(due, reply.tokens.size()); ++step) {
    Answer answer{step_of(request, step, std::span(reply.tokens).first(step)),
                  Reply::answer({reply.tokens[step]})};
    if (step < reply.logprobs.size()) answer.reply.logprobs = {reply.logprobs[step]};
    if (!answers.empty() && same_question(answers.back().request, answer.request)) {
      pool(answers.back(), answer);
    } else {
      answers.push_back(std::move(answer));
    }
  }
  return answers;
}

std::vector<Answer> answers_behind(const Trial& trial, std::span<const Reply> replies,
                                   const Failure& failure) {
  if (trial[failure.case_index].op == Op::kScenario)
    return answers_in_scenario(trial[failure.case_index], replies[failure.case_index], failure);
  if (!trial[failure.case_index].is_for_sampler()) return {};
  const auto answers_at = [&](std::size_t index, std::size_t row) {
    const Case& request = trial[index];
    const Reply& reply = replies[index];
    const bool batch = request.op == Op::kBatch;
    if (batch && row >= request.requests.size()) return std::vector<Answer>();
    const Case& member = batch ? request.requests[row] : request;
    if (refusal_of(member)) return std::vector<Answer>();
    return answers_to(member, batch && row < reply.replies.size() ? reply.replies[row] : reply);
  };
  std::vector<Answer> answers = answers_at(failure.case_index, failure.row_index);
  // A bias may have shown only in the tokens of several seeds together.
  if (failure.across_cases && failure.suspects.has(Property::kFrequencies) && answers.size() == 1) {
    std::vector<std::int64_t> seeds = {answers[0].request.seed};
    for (std::size_t index = 0; index < replies.size(); ++index) {
      for (std::size_t row = 0; row < trial[index].members().size(); ++row) {
        for (const Answer& other : answers_at(index, row)) {
          if (!same_question(other.request, answers[0].request) ||
              std::find(seeds.begin(), seeds.end(), other.request.seed) != seeds.end())
            continue;
          seeds.push_back(other.request.seed);
          pool(answers[0], other);
        }
      }
    }
  }
  for (Answer& answer : answers) keep_only(failure.check, answer.reply);
  return answers;
}

}  // namespace nucert::harness::diagnose
