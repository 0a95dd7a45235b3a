// One step of the contract (docs/contract.md) as plain values: its settings, its input rules and
// its ranking. Nothing in reference/ shares code with the production sampler.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "reference/chain.h"

namespace nucert::reference {

using Id = std::int64_t;
using Row = std::span<const double>;

inline constexpr std::size_t kMostTokens = std::size_t{1} << 24;  // In a row.

enum class Input { kLogits, kProbs };
enum class Scan { kId, kRank };

struct Bias {
  Id token;
  double bias;
  bool operator==(const Bias&) const = default;
};

// Everything but the row and the draw that decides a step. Each link is off by default.
struct Settings {
  double top_p = 1;
  double temperature = 1;
  std::int64_t top_k = 0;
  Input input = Input::kLogits;
  Scan scan = Scan::kId;
  double min_p = 0;
  std::vector<Bias> logit_bias;
  double repetition_penalty = 1;
  double presence_penalty = 0;
  double frequency_penalty = 0;
  Chain chain;
  HistoryRules history;
  std::vector<Id> prompt_tokens;
  std::vector<Id> output_tokens;
  std::optional<Point> logprobs;

  bool greedy() const {
    return input == Input::kLogits && temperature == 0 && chain.has(Link::kTemperature);
  }
  // What the logits are divided by at the draw, and at a link. Greedy decoding divides by 1.
  double final_temperature() const {
    return input == Input::kLogits && temperature != 0 && chain.has(Link::kTemperature)
               ? temperature
               : 1;
  }
  double temperature_at(Link link) const {
    return chain.precedes(Link::kTemperature, link) ? final_temperature() : 1;
  }
  bool operator==(const Settings&) const = default;
};

// The value that masks a token: -infinity, or a probability of 0.
double mask_value(Input input);

// Why the contract refuses this input, if it does.
std::optional<std::string> refusal(const Settings& settings);
std::optional<std::string> refusal(Row row, Input input);
// The row as it is given, and as the edits leave it. The settings must be valid.
std::optional<std::string> refusal(Row row, const Settings& settings);
std::optional<std::string> refusal(double draw);
std::optional<std::string> refusal(const Chain& chain, std::optional<Point> logprobs);
// Throws std::invalid_argument if there is a refusal.
void require_valid(const std::optional<std::string>& why);

// The row after the chain's edits.
std::vector<double> edited(Row row, const Settings& settings);

// The settings of the chain that ends at their point for log-probabilities.
Settings up_to_logprobs(Settings settings);

// Step 2: the unmasked tokens, most probable first, equals in ID order.
std::vector<Id> rank(Row row, Input input);

// How many of the ranked tokens are left after greedy decoding or top-k.
std::size_t survivors(std::size_t ranked, const Settings& settings);

// Step 5's order for a nucleus that is given in rank order.
std::vector<Id> scan_order(std::span<const Id> nucleus, Scan scan);

// Steps 7 and 8, around any way of choosing the token of a step.
template <class ChooseToken>
std::vector<Id> generate(std::size_t rows, std::size_t draws, Id eos_token_id,
                         std::int64_t max_new_tokens, const ChooseToken& choose_token) {
  std::vector<Id> tokens;
  for (std::size_t step = 0;
       step < rows && step < draws && static_cast<std::int64_t>(step) < max_new_tokens; ++step) {
    tokens.push_back(choose_token(step));
    if (tokens.back() == eos_token_id) break;
  }
  return tokens;
}

}  // namespace nucert::reference
