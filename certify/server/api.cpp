// The shapes are those of llama.cpp's tools/server/, vLLM's entrypoints/openai/completion/ and
// SGLang's srt/entrypoints/openai/.
#include "certify/server/api.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "certify/formats/json.h"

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
    choice.tokens.push_back(to_letters(required_key(step, "token")));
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

Choice read_choice(const Json& object) {
  Choice choice{.text = to_letters(required_key(object, "text"))};
  const Json* const reason = optional_key(object, "finish_reason");
  // The server gave up on it, so its length says nothing about the sampler.
  if (reason != nullptr && (*reason == "abort" || *reason == "error"))
    throw InputError("the completion was abandoned");
  choice.stopped = reason != nullptr && *reason == "stop";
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

}  // namespace

std::string write_completion(const Completion& request, const Dialect& dialect) {
  Json object = Json::object();
  if (!dialect.model.empty()) object["model"] = dialect.model;
  object["prompt"] = request.prompt.empty() ? Json("The") : Json(request.prompt);
  object["max_tokens"] = request.max_tokens;
  for (const auto& [link, value] : request.settings) {
    const bool renamed = dialect.llama_cpp && link == Link::kRepetitionPenalty;
    object[renamed ? "repeat_penalty" : std::string(name_of(link))] =
        link == Link::kTopK ? Json(static_cast<std::int64_t>(value)) : Json(value);
  }
  if (request.seed) object["seed"] = *request.seed;
  if (request.choices > 1) object["n"] = request.choices;
  if (request.logprobs) object["logprobs"] = kTopLogprobs;
  for (const Bias& entry : request.logit_bias)
    object["logit_bias"][std::to_string(entry.token)] = entry.bias;
  return json_text(object);
}

std::optional<Completed> read_completed(std::string_view text) {
  return read_or_nothing(text, [](const Json& object) {
    std::multimap<std::int64_t, Choice> by_index;
    for (const Json& choice : to_list(required_key(object, "choices"), "choices")) {
      const Json* const index = optional_key(choice, "index");
      by_index.emplace(index == nullptr ? 0 : to_integer(*index, "index"), read_choice(choice));
    }
    if (by_index.empty()) throw InputError("there is no choice");
    Completed reply;
    for (auto& [index, choice] : by_index) reply.choices.push_back(std::move(choice));
    if (const Json* const count = nested_key(object, "usage", "completion_tokens"))
      reply.token_count = to_count(*count);
    if (const Json* const count = nested_key(object, "timings", "draft_n"))
      reply.drafted = to_count(*count);
    if (const Json* const count = nested_key(object, "timings", "draft_n_accepted"))
      reply.accepted = to_count(*count);
    return reply;
  });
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
