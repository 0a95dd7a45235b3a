#include "certify/server/forcing.h"

#include <algorithm>
#include <cmath>

#include "certify/server/tiny_model.h"
#include "harness/generate/steps.h"
#include "harness/links/links.h"

namespace nucert::harness {
namespace {

// How far the row's top is lifted above all other tokens together. The bias then has room for a
// token whose own log-probability is -28.
constexpr double kLift = 72;
// Where the top leads by this much for each unit of a temperature up to 2, a token from outside the
// row comes less than once in 10^12 draws: sqrt(262144) * exp(-34).
constexpr double kLeastLead = 34;
// Makes any token that kLift can lift the likeliest, and keeps the runner-up's probability normal
// in float32, where some servers take its logarithm.
constexpr double kMeasuringBias = 50;

double top_of(const Values& row) { return *std::max_element(row.begin(), row.end()); }

// A request has only a prompt, so earlier output goes there too.
std::vector<Id> history_of(const Settings& settings) {
  std::vector<Id> history = settings.prompt_tokens;
  history.insert(history.end(), settings.output_tokens.begin(), settings.output_tokens.end());
  return history;
}

bool tells_output_from_prompt(const Settings& settings) {
  const std::vector<Link> penalties = (links_on(settings) & kPenalties).members();
  return std::any_of(penalties.begin(), penalties.end(),
                     [&](Link penalty) { return !reads_prompt(penalty, settings.history); });
}

// With log-probabilities that are taken after the bias, the chosen token's is near 0. But the
// runner-up is then the model's favourite, and the gap between them is the bias less their own gap.
double logprob_from_runner_up(const Choice& biased, const Choice& favourite) {
  if (favourite.logprobs.empty() || biased.top_logprobs.size() < 2) return NAN;
  if (biased.text == favourite.text) return favourite.logprobs.front();
  return favourite.logprobs.front() + biased.top_logprobs[0] - biased.top_logprobs[1] -
         kMeasuringBias;
}

}  // namespace

bool reads_prompt(Link penalty, const HistoryRules& rules) {
  return Reads::kAll == (penalty == Link::kRepetitionPenalty ? rules.repetition_penalty
                         : penalty == Link::kPresencePenalty ? rules.presence_penalty
                                                             : rules.frequency_penalty);
}

bool sees_forced_row(const Chain& chain) {
  return chain.precedes(Link::kLogitBias, Link::kRepetitionPenalty);
}

bool turn_on_links(const Settings& settings, const Offer& offer, Completion& request) {
  for (const Link link : links_on(settings).members()) {
    if (!offer.accepts(link)) return false;
    if (link != Link::kLogitBias) request.settings[link] = reference::rule_of(link).value(settings);
  }
  return true;
}

std::optional<std::vector<Id>> tokens_in(std::string_view text, const std::vector<Token>& row,
                                         bool may_be_cut) {
  std::vector<Id> tokens;
  while (!text.empty()) {
    const auto next = std::ranges::find_if(row, [&](const Token& token) {
      return !token.text.empty() && text.starts_with(token.text);
    });
    if (next == row.end()) {
      const auto begins = [&](const Token& token) { return token.text.starts_with(text); };
      return may_be_cut && std::ranges::any_of(row, begins) ? std::optional(tokens) : std::nullopt;
    }
    tokens.push_back(next - row.begin());
    text.remove_prefix(next->text.size());
  }
  return tokens;
}

Completion Forcing::single_out(Id token, double bias) const {
  Completion request = offer_.neutral;
  request.logit_bias = {{token, bias}};
  if (offer_.greedy) request.settings[Link::kTemperature] = 0;
  request.logprobs = offer_.logprobs;
  return request;
}

Completion Forcing::with_choices(Id token, std::size_t choices) const {
  Completion request = single_out(token);
  request.settings = offer_.neutral.settings;
  request.choices = choices;
  return request;
}

Values Forcing::measure(const std::vector<Id>& prompt, std::span<const Token> tokens) {
  std::vector<Completion> requests;
  for (const Token& token : tokens)
    requests.push_back(single_out(token.id, offer_.raw_logprobs ? kMostBias : kMeasuringBias));
  if (!offer_.raw_logprobs) requests.push_back(single_out(tokens.front().id, 0));
  for (Completion& request : requests) request.prompt = prompt;
  const std::vector<Outcome> outcomes = client_.complete(requests);

  Values logprobs(tokens.size(), NAN);
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    if (!outcomes[index].done()) continue;
    const Choice& choice = outcomes[index].first();
    if (choice.logprobs.empty() || !choice.text.starts_with(tokens[index].text)) continue;
    if (offer_.raw_logprobs) {
      logprobs[index] = choice.logprobs.front();
    } else if (outcomes.back().done()) {
      logprobs[index] = logprob_from_runner_up(choice, outcomes.back().first());
    }
  }
  return logprobs;
}

Values Forcing::own_logprobs(const std::vector<Id>& prompt, std::span<const Token> tokens) {
  Values logprobs;
  // These are not read from the server, so that wrong ones show as a failure.
  if (offer_.model == Offer::Model::kTiny) {
    for (const Token& token : tokens) logprobs.push_back(tiny_model::low_logprob(token.id));
    return logprobs;
  }
  const std::vector<Id>& context = offer_.every_step_is_known() ? offer_.neutral.prompt : prompt;
  std::map<Id, double>& known = known_[context];
  std::vector<Token> unknown(tokens.begin(), tokens.end());
  std::erase_if(unknown, [&](const Token& token) { return known.contains(token.id); });
  if (!unknown.empty()) {
    const Values measured = measure(context, unknown);
    for (std::size_t index = 0; index < unknown.size(); ++index)
      known[unknown[index].id] = measured[index];
  }
  for (const Token& token : tokens) logprobs.push_back(known.at(token.id));
  return logprobs;
}

std::size_t Forcing::cost(const Values& row, const Settings& settings) const {
  const bool new_prompt = !offer_.every_step_is_known() && !history_of(settings).empty();
  return new_prompt ? row.size() + 1 : 0;
}

std::optional<ForcedRow> Forcing::force(const Values& row, const Settings& settings, Id eos,
                                        std::size_t steps) {
  const auto length = static_cast<Id>(row.size());
  const auto in_row = [&](Id token) { return token >= 0 && token < length; };
  const std::vector<Id> history = history_of(settings);
  if (row.size() > offer_.tokens.size() || (in_row(eos) && !offer_.eos) ||
      (!settings.output_tokens.empty() && tells_output_from_prompt(settings)) ||
      !std::all_of(history.begin(), history.end(), in_row) ||
      (!history.empty() && offer_.neutral.prompt.empty()) ||
      (history.size() > kLongestMeasuredHistory && !offer_.every_step_is_known()))
    return std::nullopt;

  ForcedRow forced{offer_.neutral, {offer_.tokens.begin(), offer_.tokens.begin() + length}, {}};
  Completion& request = forced.request;
  if (offer_.eos && in_row(eos)) forced.tokens[eos] = {*offer_.eos, ""};
  for (const Id token : history) request.prompt.push_back(forced.tokens[token].id);
  if (!turn_on_links(settings, offer_, request) ||
      (reference::is_on(Link::kRepetitionPenalty, settings) && !sees_forced_row(settings.chain)))
    return std::nullopt;

  // The case's own bias travels with the one that forces its row.
  Values wanted = row;
  for (const Bias& entry : settings.logit_bias) {
    if (in_row(entry.token)) wanted[entry.token] += entry.bias;
  }
  forced.own_logprobs = own_logprobs(request.prompt, forced.tokens);
  Values needed;
  for (Id token = 0; token < length; ++token)
    needed.push_back(wanted[token] - forced.own_logprobs[token]);
  if (!std::all_of(needed.begin(), needed.end(), [](double bias) { return std::isfinite(bias); }))
    return std::nullopt;

  // On the tiny model the constant is 0, since a repetition penalty depends on it.
  const bool tiny = offer_.model == Offer::Model::kTiny;
  const double lift = tiny ? forced.own_logprobs[0] - tiny_model::low_logit(forced.tokens[0].id)
                           : std::min(kLift - top_of(wanted), kMostBias - top_of(needed));
  for (Id token = 0; token < length; ++token) {
    const double bias = lift + needed[token];
    if (std::abs(bias) > kMostBias + offer_.logit_error) return std::nullopt;
    request.logit_bias.push_back({forced.tokens[token].id, std::min(bias, kMostBias)});
  }

  // Penalties may lower the row, and may raise the token that every prompt starts with.
  const Settings last = steps > 1 ? after_every_token(settings, row.size(), steps) : settings;
  const double top =
      std::min(top_of(reference::edited(row, settings)), top_of(reference::edited(row, last)));
  const double rest =
      (tiny ? tiny_model::kTopLogit * std::min(settings.repetition_penalty, 1.0) : -lift) -
      std::min(settings.presence_penalty, 0.0) - std::min(settings.frequency_penalty, 0.0);
  if (top - rest < kLeastLead * std::max(settings.temperature, 1.0)) return std::nullopt;
  return forced;
}

}  // namespace nucert::harness
