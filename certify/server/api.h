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

enum class Api { kCompletions, kChat };

struct Completion {
  std::vector<Id> prompt;  // If it is empty, a word of text is sent.
  std::vector<Bias> logit_bias;
  std::map<Link, double> settings;  // A link that is not here is left to the server's default.
  std::optional<std::int64_t> seed;
  std::size_t choices = 1;
  std::size_t max_tokens = 1;
  std::int64_t min_tokens = 0;
  std::string stop;  // A text that ends it, unless this is empty.
  bool logprobs = false;
  bool streamed = false;
  std::size_t cancel_after = 0;  // A stream is closed after so many events, unless this is 0.
};

// What every request to one server has in common.
struct Dialect {
  std::string model;  // If it is empty, none is named.
  Api api = Api::kCompletions;
  bool repeat_penalty = false;  // That is llama.cpp's name for the repetition penalty.
  bool spelled = false;         // Prompts are the text of the tiny model's tokens.

  const char* path() const { return api == Api::kChat ? "/chat/completions" : "/completions"; }
};

// Its texts have no spaces, since servers add and drop those where tokens meet.
struct Choice {
  std::string text;
  bool ended = false;    // It gave a reason for its end.
  bool stopped = false;  // That was not max_tokens.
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
  bool streamed = false;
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
// Nothing if the text is not such a reply, whole or as a stream of events.
std::optional<Completed> read_completed(std::string_view text, bool cancelled);
std::optional<std::vector<ListedModel>> read_models(std::string_view text);
// The message in an error's reply, or else the whole reply.
std::string read_complaint(std::string_view text);

}  // namespace nucert::harness
