// The shapes are those of llama.cpp's tools/server/, vLLM's entrypoints/openai/completion/ and
// SGLang's srt/entrypoints/openai/.
#include "certify/server/api.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <sstream>

#include "certify/formats/json.h"
#include "certify/server/tiny_model.h"

template <>
std::span<const std::string_view> nucert::names_of<nucert::harness::Api>() {
  static constexpr std::string_view kNames[] = {"completions", "chat"};
  return kNames;
}

namespace nucert::harness {
namespace {

// The chosen token and the runner-up, which is all that forcing a row needs.
constexpr int kTopLogprobs = 2;

const Json* nested_key(const Json& object, const char* outer, const char* inner) {
  const Json* const part = optional_key(object, outer);
  return part != nullptr && part->is_object() ? optional_key(*part, inner) : nullptr;
}

std::uint64_t to_count(const Json& value) {
  const std::int64_t count = to_integer(value, "a count");
  if (count < 0 || count > INT32_MAX) throw InputError("a count is out of range");
  return static_cast<std::uint64_t>(count);
}

std::string to_letters(const Json& value) {
  std::string text = to_text(value, "a text");
  std::erase(text, ' ');
  return text;
}

double to_logprob(const Json& value) {
  return value.is_null() ? NAN : to_number(value, "a log-probability");
}

// llama-server's form, which has one object for each token.
void read_logprob_objects(const Json& content, Choice& choice) {
  for (const Json& step : to_list(content, "content")) {
    choice.tokens.push_back(to_letters(step.value("token", Json(""))));
    choice.logprobs.push_back(to_logprob(step.value("logprob", Json())));
    const Json* const top = optional_key(step, "top_logprobs");
    if (top == nullptr || choice.tokens.size() > 1) continue;
    for (const Json& other : to_list(*top, "top_logprobs"))
      choice.top_logprobs.push_back(to_logprob(other.value("logprob", Json())));
  }
}

// The form of OpenAI, vLLM and SGLang, which has parallel lists.
void read_logprob_lists(const Json& logprobs, Choice& choice) {
  if (optional_key(logprobs, "token_logprobs") == nullptr) return;
  for (const Json& token : to_list(required_key(logprobs, "tokens"), "tokens"))
    choice.tokens.push_back(to_letters(token));
  for (const Json& value : to_list(required_key(logprobs, "token_logprobs"), "token_logprobs"))
    choice.logprobs.push_back(to_logprob(value));
  if (choice.tokens.size() != choice.logprobs.size()) throw InputError("the lists differ");
  const Json* const top = optional_key(logprobs, "top_logprobs");
  if (top == nullptr || to_list(*top, "top_logprobs").empty()) return;
  for (const Json& value : top->front()) choice.top_logprobs.push_back(to_logprob(value));
}

// A chat reply has no content if its first token ended it.
std::string text_of_choice(const Json& object) {
  for (const char* const key : {"message", "delta"}) {
    if (optional_key(object, key) == nullptr) continue;
    const Json* const content = nested_key(object, key, "content");
    return content != nullptr ? to_letters(*content) : "";
  }
  return to_letters(required_key(object, "text"));
}

Choice read_choice(const Json& object) {
  Choice choice{.text = text_of_choice(object)};
  const Json* const reason = optional_key(object, "finish_reason");
  // The server gave up on it, so its length says nothing about the sampler.
  if (reason != nullptr && (*reason == "abort" || *reason == "error"))
    throw InputError("the completion was abandoned");
  choice.ended = reason != nullptr && !to_text(*reason, "finish_reason").empty();
  choice.stopped = choice.ended && *reason == "stop";
  if (const Json* const content = nested_key(object, "logprobs", "content")) {
    read_logprob_objects(*content, choice);
  } else if (const Json* const logprobs = optional_key(object, "logprobs")) {
    read_logprob_lists(*logprobs, choice);
  }
  std::erase_if(choice.top_logprobs, [](double value) { return std::isnan(value); });
  std::sort(choice.top_logprobs.begin(), choice.top_logprobs.end(), std::greater<>());
  return choice;
}

template <class Read>
auto read_or_nothing(std::string_view text, const Read& read)
    -> std::optional<decltype(read(Json()))> {
  try {
    return read(parse_json(text));
  } catch (const InputError&) {
    return std::nullopt;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

Completed read_whole(const Json& object) {
  std::multimap<std::int64_t, Choice> by_index;
  for (const Json& choice : to_list(required_key(object, "choices"), "choices")) {
    const Json* const index = optional_key(choice, "index");
    by_index.emplace(index == nullptr ? 0 : to_integer(*index, "index"), read_choice(choice));
  }
  Completed reply;
  for (auto& [index, choice] : by_index) reply.choices.push_back(std::move(choice));
  if (const Json* const count = nested_key(object, "usage", "completion_tokens"))
    reply.token_count = to_count(*count);
  if (const Json* const count = nested_key(object, "timings", "draft_n"))
    reply.drafted = to_count(*count);
  if (const Json* const count = nested_key(object, "timings", "draft_n_accepted"))
    reply.accepted = to_count(*count);
  return reply;
}

constexpr std::string_view kEvent = "data:";

// Server-sent events, each a piece of one choice. A cancelled stream may end inside a line.
std::optional<Completed> read_stream(std::string_view text, bool cancelled) {
  Choice whole;
  std::istringstream lines(std::string(cancelled ? text.substr(0, text.rfind('\n') + 1) : text));
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(kEvent)) continue;
    const std::size_t start = line.find_first_not_of(' ', kEvent.size());
    if (start == std::string::npos || line.compare(start, 6, "[DONE]") == 0) continue;
    const std::optional<Completed> event = read_or_nothing(line.substr(start), read_whole);
    if (!event) return std::nullopt;
    for (const Choice& piece : event->choices) {
      whole.text += piece.text;
      whole.ended = whole.ended || piece.ended;
      whole.stopped = whole.stopped || piece.stopped;
    }
  }
  return Completed{.choices = {whole}, .streamed = true};
}

Json prompt_of(const Completion& request, const Dialect& dialect) {
  if (request.prompt.empty()) return "The";
  if (!dialect.spelled) return request.prompt;
  std::string text;
  for (const Id token : request.prompt) text += tiny_model::text_of(token);
  return text;
}

}  // namespace

std::string write_completion(const Completion& request, const Dialect& dialect) {
  Json object = Json::object();
  if (!dialect.model.empty()) object["model"] = dialect.model;
  const bool chat = dialect.api == Api::kChat;
  if (chat) {
    object["messages"] =
        Json::array({{{"role", "user"}, {"content", prompt_of(request, dialect)}}});
  } else {
    object["prompt"] = prompt_of(request, dialect);
  }
  object["max_tokens"] = request.max_tokens;
  if (request.min_tokens > 0) object["min_tokens"] = request.min_tokens;
  if (!request.stop.empty()) object["stop"] = Json::array({request.stop});
  for (const auto& [link, value] : request.settings) {
    const bool renamed = dialect.repeat_penalty && link == Link::kRepetitionPenalty;
    object[renamed ? "repeat_penalty" : std::string(name_of(link))] =
        link == Link::kTopK ? Json(static_cast<std::int64_t>(value)) : Json(value);
  }
  if (request.seed) object["seed"] = *request.seed;
  if (request.choices > 1) object["n"] = request.choices;
  if (request.logprobs && chat) object["logprobs"] = true;
  if (request.logprobs) object[chat ? "top_logprobs" : "logprobs"] = kTopLogprobs;
  if (request.streamed) object["stream"] = true;
  for (const Bias& entry : request.logit_bias)
    object["logit_bias"][std::to_string(entry.token)] = entry.bias;
  return json_text(object);
}

std::optional<Completed> read_completed(std::string_view text, bool cancelled) {
  const bool is_stream = text.starts_with(kEvent) || text.find("\ndata:") != std::string_view::npos;
  std::optional<Completed> reply =
      is_stream ? read_stream(text, cancelled) : read_or_nothing(text, read_whole);
  return reply && !reply->choices.empty() ? reply : std::nullopt;
}

std::optional<std::vector<ListedModel>> read_models(std::string_view text) {
  return read_or_nothing(text, [](const Json& object) {
    std::vector<ListedModel> models;
    for (const Json& entry : to_list(required_key(object, "data"), "data")) {
      ListedModel model{.id = to_text(required_key(entry, "id"), "id")};
      if (const Json* const owner = optional_key(entry, "owned_by"))
        model.owner = to_text(*owner, "owned_by");
      if (const Json* const vocab = nested_key(entry, "meta", "n_vocab"))
        model.vocab = static_cast<Id>(to_count(*vocab));
      for (const Json* const context :
           {optional_key(entry, "max_model_len"), nested_key(entry, "meta", "n_ctx")}) {
        if (context != nullptr && *context > 0) model.context = to_count(*context);
      }
      models.push_back(std::move(model));
    }
    return models;
  });
}

std::string read_complaint(std::string_view text) {
  const auto message_in = [](const Json& object) {
    const Json* const nested = nested_key(object, "error", "message");
    const Json* const message = nested != nullptr ? nested : optional_key(object, "message");
    return message != nullptr ? to_text(*message, "message") : json_text(object);
  };
  return read_or_nothing(text, message_in).value_or(std::string(text));
}

}  // namespace nucert::harness
