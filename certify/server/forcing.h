// Makes a model give a chosen row. If a token's own log-probability is l, a bias of lift + x - l
// gives it the logit x, apart from a constant, and leaves the rest of the vocabulary far below.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "certify/server/client.h"
#include "certify/server/offer.h"

namespace nucert::harness {

// The most that OpenAI's API and vLLM take.
inline constexpr double kMostBias = 100;
// On the tiny model a logit of this size takes a bias of kMostBias.
inline constexpr double kMostForcedLogit = 16;

// On a model that heeds its context, the error is measured with a history of this many tokens. A
// longer prompt may take another attention kernel, and then errs by more.
inline constexpr std::size_t kLongestMeasuredHistory = 5;

bool reads_prompt(Link penalty, const HistoryRules& rules);
// Whether the repetition penalty does. It depends on each logit's size.
bool sees_forced_row(const Chain& chain);

// All but logit_bias, whose tokens are the caller's to name. False if the server refuses one.
bool turn_on_links(const Settings& settings, const Offer& offer, Completion& request);

// The places in the row of a completion's tokens. Nothing if the text holds anything else.
std::optional<std::vector<Id>> tokens_in(std::string_view text, const std::vector<Token>& row,
                                         bool may_be_cut = false);

struct ForcedRow {
  Completion request;
  std::vector<Token> tokens;  // One for each logit of the row. EOS has no text.
  Values own_logprobs;        // Theirs without the bias.
};

class Forcing {
 public:
  // Both must outlive this.
  Forcing(Client& client, const Offer& offer) : client_(client), offer_(offer) {}

  // The request that gives this row and these settings, for this many steps. `eos` is a position in
  // the row, or is outside it. There is none if a token from outside the row might come.
  std::optional<ForcedRow> force(const Values& row, const Settings& settings, Id eos = -1,
                                 std::size_t steps = 1);

  // The request that gives this token, and asks for its log-probability.
  Completion single_out(Id token, double bias = kMostBias) const;
  // The same with several choices, which vLLM refuses at a temperature of 0.
  Completion with_choices(Id token, std::size_t choices) const;

  // The tokens' log-probabilities after the prompt, without any bias; NaN for one that cannot be
  // read. Each takes a request, which own_logprobs spends only once.
  Values measure(const std::vector<Id>& prompt, std::span<const Token> tokens);
  Values own_logprobs(const std::vector<Id>& prompt, std::span<const Token> tokens);
  // One that was read after the neutral prompt, by other means.
  void remember(Id token, double logprob) { known_[offer_.neutral.prompt][token] = logprob; }

  // The most requests that force() spends on measuring.
  std::size_t cost(const Values& row, const Settings& settings) const;

 private:
  Client& client_;
  const Offer& offer_;
  std::map<std::vector<Id>, std::map<Id, double>> known_;  // By prompt and token.
};

}  // namespace nucert::harness
