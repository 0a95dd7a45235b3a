#include "certify/server/table_requests.h"

#include <algorithm>
#include <cmath>

#include "certify/server/tiny_model.h"

namespace nucert::harness {
namespace {

// Log-probabilities are slow, so long requests go without.
constexpr std::int64_t kMostTokensWithLogprobs = 16;

// A server sets its own pace, so the script's steps say only how long a removed request runs.
std::size_t steps_until_removed(const Scenario& scenario, std::size_t index) {
  const auto added = std::ranges::find(scenario.script, Event{Event::Kind::kAdd, index});
  const auto removed = std::ranges::find(scenario.script, Event{Event::Kind::kRemove, index});
  if (removed == scenario.script.end()) return 0;
  std::size_t steps = 0;
  for (const Event event : std::span(added, removed))
    steps += event.kind == Event::Kind::kStep ? event.number : 0;
  return std::max<std::size_t>(steps, 1);
}

// A reply does not say which stop ended it, so a request has one: EOS, or else a string.
bool add_stop(const Constraints& constraints, const FixedTable& table, const Offer& offer,
              ForcedRow& sent) {
  if (!constraints.stop_token_ids.empty() || !constraints.bad_words.empty() ||
      !constraints.grammar.empty())
    return false;
  if (table.eos >= 0) {
    sent.request.min_tokens = constraints.min_tokens;
    return constraints.eos_token_id == table.eos &&
           (offer.min_tokens || constraints.min_tokens == 0);
  }
  if (constraints.eos_token_id < 0) return true;
  sent.request.stop = sent.tokens[constraints.eos_token_id].text;
  return offer.stop_strings && constraints.min_tokens == 0;
}

}  // namespace

std::optional<ForcedRow> request_on_table(const Case& scenario, std::size_t index,
                                          const Offer& offer) {
  const auto table = std::ranges::find(tiny_model::tables(), scenario.rows, &FixedTable::rows);
  if (!offer.tables || table == tiny_model::tables().end()) return std::nullopt;
  const auto& [settings, seed, max_new_tokens, constraints] = scenario.scenario.requests[index];
  ForcedRow sent{offer.neutral};
  for (const Id id : tiny_model::tokens_of(*table))
    sent.tokens.push_back({id, id == tiny_model::kEos ? "" : tiny_model::text_of(id)});

  Completion& request = sent.request;
  request.prompt.clear();
  for (const Id token : settings.prompt_tokens) {
    if (token == table->eos) return std::nullopt;
    request.prompt.push_back(sent.tokens[token].id);
  }
  for (const Bias& entry : settings.logit_bias) {
    if (std::abs(entry.bias) > kMostBias) return std::nullopt;
    request.logit_bias.push_back({sent.tokens[entry.token].id, entry.bias});
  }
  if (!turn_on_links(settings, offer, request) || !add_stop(constraints, *table, offer, sent))
    return std::nullopt;
  if (offer.seeds) request.seed = seed;
  request.max_tokens = static_cast<std::size_t>(max_new_tokens);
  request.cancel_after = offer.streams ? steps_until_removed(scenario.scenario, index) : 0;
  request.streamed = request.cancel_after > 0;
  // Servers differ on whether the token that stops a request has one, and on what a temperature of
  // 0 does to it.
  const bool has_one_meaning = settings.logprobs == Point::kRaw || !settings.greedy();
  request.logprobs = settings.logprobs && has_one_meaning && offer.logprobs && !request.streamed &&
                     constraints.eos_token_id < 0 && max_new_tokens <= kMostTokensWithLogprobs;
  return sent;
}

std::optional<Reply> reply_on_table(const ScenarioRequest& request, const ForcedRow& sent,
                                    const Completed& completed) {
  const Choice& choice = completed.choices.front();
  std::optional<std::vector<Id>> tokens =
      tokens_in(choice.text, sent.tokens, sent.request.cancel_after > 0 && !choice.ended);
  if (!tokens) return std::nullopt;
  // The stop is left out of the text. If it was also the last token due, either reason may be
  // given.
  const Id stop = request.constraints.eos_token_id;
  const bool at_limit = choice.ended && std::ssize(*tokens) + 1 == request.max_new_tokens;
  if (stop >= 0 && (choice.stopped || at_limit) && !request.is_over(*tokens))
    tokens->push_back(stop);
  Reply reply = Reply::answer(std::move(*tokens));
  if (sent.request.logprobs) {
    reply.logprobs = choice.logprobs;
    reply.logprobs.resize(reply.tokens.size(), NAN);
  }
  return reply;
}

}  // namespace nucert::harness
