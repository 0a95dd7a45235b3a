#include "certify/server/survey.h"

#include <algorithm>
#include <utility>

#include "certify/formats/input_error.h"
#include "certify/server/tiny_model.h"
#include "certify/server/token_survey.h"

namespace nucert::harness {
namespace {

constexpr std::size_t kMostChoices = 32;
// A forced case has up to 81 tokens of prompt and 70 steps, and a server that takes only text gets
// no history. A scenario has up to 1,100 and 300.
constexpr std::size_t kContextWanted = 256;
constexpr std::size_t kContextWantedForText = 128;
constexpr std::size_t kContextWantedForTables = 2048;

// What /models gives as owned_by, and the name for --like.
constexpr std::pair<std::string_view, std::string_view> kOwners[] = {
    {"llamacpp", "llama.cpp"}, {"vllm", "vllm"}, {"sglang", "sglang"}};

class Survey {
 public:
  Survey(Client& client, Forcing& forcing, Offer& offer)
      : client_(client), forcing_(forcing), offer_(offer) {}

  void run(const SurveyAims& aims) {
    choose_model(aims);
    choose_api(aims.api);
    try_tables();
    try_settings();
    if (offer_.tables) {
      try_forcing_on_tables();
    } else {
      require_forcing();
      try_first_signature();
      find_tokens(client_, forcing_, offer_);
    }
    if (!said_context_) try_lengths();
    try_streams();
    if (offer_.tables) try_requests_on_tables();
    if (!offer_.forces_rows()) return;
    try_choices();
    if (offer_.model != Offer::Model::kTiny) measure_model(client_, forcing_, offer_);
    find_more_tokens(client_, forcing_, offer_, aims.longest_row);
  }

 private:
  void choose_model(const SurveyAims& aims) {
    const std::vector<ListedModel> models = client_.models();
    if (aims.model.empty() && models.size() > 1) {
      std::string names;
      for (const ListedModel& model : models) names += (names.empty() ? "" : ", ") + model.id;
      throw InputError("the server has several models; choose one with --model: " +
                       client_.name(names));
    }
    ListedModel chosen{.id = aims.model};
    for (const ListedModel& model : models) {
      if (aims.model.empty() || model.id == aims.model) chosen = model;
    }
    for (const auto& [owner, engine] : kOwners) {
      if (chosen.owner == owner) offer_.engine = engine;
    }
    offer_.name = client_.name(chosen.id);
    offer_.vocab = chosen.vocab;
    said_context_ = chosen.context.has_value();
    client_.context = chosen.context.value_or(client_.context);
    client_.dialect = {
        .model = chosen.id,
        .repeat_penalty = (offer_.engine.empty() ? aims.engine : offer_.engine) == "llama.cpp"};
  }

  Outcome probe(const Completion& request) {
    return client_.complete({&request, 1}, Client::Errors::kExpected).front();
  }

  // Some servers refuse with a 500. Others fail so on a token that is no text, so after an error a
  // few tokens are forced that are text in most vocabularies.
  bool takes(Completion request) {
    const Outcome outcome = probe(request);
    refusal_ = outcome.why;
    if (outcome.kind != Outcome::Kind::kFailed || offer_.tables) return outcome.done();
    for (const Id token : {Id{5}, Id{70}, Id{300}, kFirstPlainToken}) {
      request.logit_bias = {{token, kMostBias}};
      if (token < offer_.vocab.value_or(INT32_MAX) && probe(request).done()) return true;
    }
    return false;
  }

  bool takes(Link link, double value) {
    Completion request = offer_.neutral;
    request.settings = {{link, value}};
    return takes(request);
  }

  void choose_api(std::optional<Api> wanted) {
    std::string refusals;
    for (const Api api : {Api::kCompletions, Api::kChat}) {
      if (api != wanted.value_or(api)) continue;
      client_.dialect.api = api;
      if (takes({})) return;
      refusals += (refusals.empty() ? "" : " and to ") + std::string(client_.dialect.path()) +
                  " (" + refusal_ + ")";
    }
    cannot_judge("it refused a plain request to " + refusals +
                 ". The URL should end where that path begins, usually with /v1");
  }

  void try_tables() {
    client_.dialect.spelled = true;
    const Outcome outcome = probe({.prompt = {tiny_model::kQuestionMark}});
    offer_.tables = outcome.done() && outcome.first().text.starts_with(tiny_model::kSignature);
    client_.dialect.spelled = offer_.tables;
    if (offer_.tables) {
      take_for_tiny_model();
      offer_.neutral.prompt = {tiny_model::kFirstWord};
    } else if (client_.dialect.api == Api::kCompletions && takes({.prompt = {2}})) {
      offer_.neutral.prompt = {2};
    }
  }

  void take_for_tiny_model() {
    offer_.model = Offer::Model::kTiny;
    offer_.eos = tiny_model::kEos;
    offer_.vocab = tiny_model::kLowTokens;
  }

  void try_first_signature() {
    const Outcome outcome = client_.complete(forcing_.single_out(tiny_model::kSignatureToken));
    if (!offer_.neutral.prompt.empty() && outcome.done() &&
        outcome.first().text.starts_with(tiny_model::kFirstSignature))
      take_for_tiny_model();
  }

  void try_settings() {
    using enum Link;
    if (offer_.tables && offer_.engine.empty()) choose_name_of_penalty();
    const std::map<Link, double> typical = {{kTemperature, 0.5},
                                            {kTopK, 2},
                                            {kTopP, 0.5},
                                            {kMinP, 0.25},
                                            {kRepetitionPenalty, 1.25},
                                            {kPresencePenalty, 0.5},
                                            {kFrequencyPenalty, 0.5}};
    for (const auto& [link, value] : typical) {
      if (!takes(link, value)) continue;
      // SGLang turns top-k off only with -1, and some servers take only 0.
      const double off = link == kTopK && takes(link, -1) ? -1 : reference::rule_of(link).off;
      if (takes(link, off)) offer_.neutral.settings[link] = off;
    }
    offer_.greedy = offer_.accepts(kTemperature) && takes(kTemperature, 0);
    Completion request = offer_.neutral;
    request.seed = 1;
    offer_.seeds = takes(request);
  }

  // The best token of the first table comes twice, unless a penalty is at work.
  void choose_name_of_penalty() {
    const FixedTable& table = tiny_model::tables().front();
    const Id best = std::ranges::max_element(table.rows[0]) - table.rows[0].begin();
    const auto text_with = [&](double penalty) {
      const Outcome outcome =
          probe({.prompt = {tiny_model::tokens_of(table)[best]},
                 .settings = {{Link::kTemperature, 0}, {Link::kRepetitionPenalty, penalty}},
                 .max_tokens = 2});
      return outcome.done() ? outcome.first().text : "";
    };
    bool& renamed = client_.dialect.repeat_penalty;
    if (text_with(1) != text_with(2)) return;
    renamed = !renamed;
    if (text_with(1) == text_with(2)) renamed = !renamed;
  }

  void require_forcing() {
    const std::string otherwise = "). The model that nucert-tiny-model writes needs neither";
    Completion request = offer_.neutral;
    request.logit_bias = {{tiny_model::kSignatureToken, kMostBias}};
    if (!takes(request))
      cannot_judge("forcing a row needs logit_bias and logprobs, and it refuses logit_bias (" +
                   refusal_ + otherwise);
    request.logprobs = true;
    if (!takes(request))
      cannot_judge("forcing a row needs logit_bias and logprobs, and it refuses logprobs (" +
                   refusal_ + otherwise);
    offer_.biases = offer_.logprobs = true;
  }

  // A server that takes a bias and ignores it is judged on the tables alone, and fails there.
  void try_forcing_on_tables() {
    const Id first = tiny_model::kFirstWord + 1;
    const Outcome forced = probe(forcing_.single_out(first));
    offer_.biases = forced.done();
    const Outcome other = probe(forcing_.single_out(first + 1));
    if (forced.done() && forced.first().text.starts_with(tiny_model::text_of(first)) &&
        other.done() && other.first().text.starts_with(tiny_model::text_of(first + 1))) {
      for (Id id = first; offer_.tokens.size() < kUsualTokens; ++id)
        offer_.tokens.push_back({id, tiny_model::text_of(id)});
    }
    Completion request = offer_.forces_rows() ? forcing_.single_out(first) : on_first_table();
    request.logprobs = true;
    const Outcome outcome = probe(request);
    offer_.logprobs = outcome.done() && !outcome.first().logprobs.empty();
    // After such a bias a token is certain. With no bias to tell by, the point is unknown.
    offer_.raw_logprobs =
        offer_.logprobs && offer_.forces_rows() && outcome.first().logprobs.front() < -0.5;
  }

  Completion on_first_table() const {
    Completion request = offer_.neutral;
    request.prompt = {tiny_model::tokens_of(tiny_model::tables().front()).front()};
    return request;
  }

  Completion with_known_text() const {
    return offer_.tables ? on_first_table() : forcing_.single_out(offer_.tokens.front().id);
  }

  // A server that does not state its context shows it, one doubling at a time.
  void try_lengths() {
    Completion request = with_known_text();
    const bool by_prompt = !request.prompt.empty();
    const std::size_t wanted = offer_.tables ? kContextWantedForTables
                               : by_prompt   ? kContextWanted
                                             : kContextWantedForText;
    while (client_.context < wanted) {
      const std::size_t shown = std::exchange(client_.context, 2 * client_.context);
      while (context_needed(request) < client_.context) {
        if (by_prompt) request.prompt.push_back(request.prompt.front());
        if (!by_prompt) ++request.max_tokens;
      }
      if (client_.complete(request).done()) continue;
      client_.context = shown;
      return;
    }
  }

  void try_streams() {
    Completion request = with_known_text();
    request.logprobs = false;
    request.streamed = true;
    const Outcome outcome = probe(request);
    offer_.streams = outcome.done() && outcome.reply.streamed;
  }

  void try_requests_on_tables() {
    Completion request = on_first_table();
    request.max_tokens = 12;
    client_.complete(request);
    offer_.drafts = client_.drafted() > 0;
    request.stop = tiny_model::text_of(tiny_model::kFirstWord);
    offer_.stop_strings = takes(request);

    // It is no part of OpenAI's API, so a server may well ignore it. After the first token of a
    // table that has EOS, that is the best.
    const auto has_eos = [](const FixedTable& table) { return table.eos >= 0; };
    request = offer_.neutral;
    request.prompt = {
        tiny_model::tokens_of(*std::ranges::find_if(tiny_model::tables(), has_eos)).front()};
    request.settings[Link::kTemperature] = 0;
    request.max_tokens = 3;
    const Outcome plain = probe(request);
    request.min_tokens = 2;
    const Outcome held = probe(request);
    offer_.min_tokens =
        plain.done() && plain.first().text.empty() && held.done() && !held.first().text.empty();
  }

  void try_choices() {
    for (std::size_t choices = 2; choices <= kMostChoices; choices *= 2) {
      const Outcome outcome =
          client_.complete(forcing_.with_choices(offer_.tokens.front().id, choices));
      if (!outcome.done()) return;
      if (outcome.reply.choices.size() != choices) {
        offer_.ignored_choices = choices;
        return;
      }
      offer_.most_choices = choices;
    }
  }

  Client& client_;
  Forcing& forcing_;
  Offer& offer_;
  bool said_context_ = false;
  std::string refusal_;  // The last one.
};

}  // namespace

void survey(Client& client, Forcing& forcing, Offer& offer, const SurveyAims& aims) {
  Survey(client, forcing, offer).run(aims);
}

}  // namespace nucert::harness
