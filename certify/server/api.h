// The requests and replies of an OpenAI-compatible server, as values and as JSON.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "harness/model/case.h"

namespace nucert::harness {

// A request to /completions.
struct Completion {
  std::vector<Id> prompt;  // If it is empty, a word of text is sent.
  std::vector<Bias> logit_bias;
  std::map<Link, double> settings;  // A link that is not here is left to the server's default.
  std::optional<std::int64_t> seed;
  std::size_t choices = 1;
  std::size_t max_tokens = 1;
  bool logprobs = false;
};

// What every request to one server has in common.
struct Dialect {
  std::string model;       // If it is empty, none is named.
  bool llama_cpp = false;  // It has its own name for the repetition penalty.
};

// Its texts have no spaces, since servers add and drop those where tokens meet.
struct Choice {
  std::string text;
  bool stopped = false;  // By itself, and not at max_tokens.
  // These are there if log-probabilities were asked for, and came.
  std::vector<std::string> tokens;
  Values logprobs;
  Values top_logprobs;  // Of the first step, largest first.
};

struct Completed {
  std::vector<Choice> choices;
  std::optional<std::size_t> token_count;  // Servers agree on its meaning only for one choice.
  // Of speculative decoding, where the server says.
  std::uint64_t drafted = 0;
  std::uint64_t accepted = 0;
};

// An entry of /models.
struct ListedModel {
  std::string id;
  std::string owner;
  std::optional<Id> vocab;
  std::optional<std::size_t> context;
};

// A word of text may be two tokens, and some servers keep one place free.
inline std::size_t context_needed(const Completion& request) {
  return std::max<std::size_t>(request.prompt.size(), 2) + request.max_tokens + 1;
}

std::string write_completion(const Completion& request, const Dialect& dialect);
// Nothing if the text is not such a reply.
std::optional<Completed> read_completed(std::string_view text);
std::optional<std::vector<ListedModel>> read_models(std::string_view text);
// The message in an error's reply, or else the whole reply.
std::string read_complaint(std::string_view text);

}  // namespace nucert::harness
