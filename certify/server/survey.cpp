#include "certify/server/survey.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "certify/formats/input_error.h"
#include "certify/server/tiny_model.h"
#include "harness/generate/random.h"
#include "harness/model/text.h"

namespace nucert::harness {
namespace {

using Model = Offer::Model;

// Twice the largest top-k that engines have as a default, which is 64.
constexpr std::size_t kTokensWanted = 128;
constexpr std::size_t kLeastTokens = 12;
constexpr std::size_t kMostTokensTried = 512;
constexpr std::size_t kTokensTriedAtOnce = 32;
// Below this, common vocabularies have their control tokens, and bytes that are not text.
constexpr Id kFirstPlainToken = 1300;
// The bias can still lift such a token all the way.
constexpr double kLeastOwnLogprob = -27;
constexpr std::size_t kMostChoices = 32;
// A planned case has up to 81 tokens of prompt and 70 steps. A server that takes only text gets no
// history.
constexpr std::size_t kContextWanted = 256;
constexpr std::size_t kContextWantedForText = 128;

// A forced logit is under 256, where float32 rounds by up to 2^-17. It is rounded as a
// log-probability, a bias, a sum and a quotient, and this allows three times as much.
constexpr double kFloatError = 12 * 0x1p-17;
// Beyond this a probability is in doubt by two thirds of itself, and no case shows anything.
constexpr double kMostLogitError = 0.25;
// The largest of a few dozen measurements is not the largest of a whole run.
constexpr double kSafetyFactor = 2;

class Survey {
 public:
  Survey(Client& client, Forcing& forcing, Offer& offer)
      : client_(client), forcing_(forcing), offer_(offer) {}

  void run(const std::string& model, const std::string& engine) {
    choose_model(model, engine);
    try_prompts();
    try_settings();
    try_signature();
    choose_tokens();
    if (!said_context_) try_lengths();
    try_choices();
    if (offer_.model != Model::kTiny) {
      try_contexts();
      find_eos();
    }
    measure_error();
  }

 private:
  [[noreturn]] static void missing(const std::string& what) {
    throw SubjectLost("the server cannot be judged: " + what);
  }

  void choose_model(const std::string& named, const std::string& engine) {
    const std::vector<ListedModel> models = client_.models();
    if (named.empty() && models.size() > 1) {
      std::string names;
      for (const ListedModel& model : models) names += (names.empty() ? "" : ", ") + model.id;
      throw InputError("the server has several models; choose one with --model: " +
                       client_.name(names));
    }
    ListedModel chosen{.id = named};
    for (const ListedModel& model : models) {
      if (named.empty() || model.id == named) chosen = model;
    }
    if (chosen.owner == "llamacpp") offer_.engine = "llama.cpp";
    if (chosen.owner == "vllm" || chosen.owner == "sglang") offer_.engine = chosen.owner;
    offer_.name = client_.name(chosen.id);
    vocab_ = chosen.vocab;
    said_context_ = chosen.context.has_value();
    client_.context = chosen.context.value_or(client_.context);
    client_.dialect = {chosen.id, (offer_.engine.empty() ? engine : offer_.engine) == "llama.cpp"};
  }

  // Some servers refuse with a 500. Others fail so on a token that is no text, so after an error a
  // few tokens are forced that are text in most vocabularies.
  bool takes(Completion request) {
    const auto send = [&] { return client_.complete({&request, 1}, Client::Errors::kExpected)[0]; };
    const Outcome outcome = send();
    refusal_ = outcome.why;
    if (outcome.kind != Outcome::Kind::kFailed) return outcome.done();
    for (const Id token : {Id{5}, Id{70}, Id{300}, kFirstPlainToken}) {
      request.logit_bias = {{token, kMostBias}};
      if (token < vocab_.value_or(INT32_MAX) && send().done()) return true;
    }
    return false;
  }

  bool takes(Link link, double value) {
    Completion request = offer_.neutral;
    request.settings = {{link, value}};
    return takes(request);
  }

  void try_prompts() {
    if (takes({.prompt = {2}})) {
      offer_.neutral.prompt = {2};
    } else if (!takes({})) {
      missing("it refused a plain request to /completions (" + refusal_ +
              "). The URL should end where that path begins, usually with /v1");
    }
  }

  void try_settings() {
    using enum Link;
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

    request = offer_.neutral;
    request.logit_bias = {{tiny_model::kSignatureToken, kMostBias}};
    if (!takes(request)) missing("it refuses logit_bias (" + refusal_ + "), which forces a row");
    request.logprobs = true;
    if (!takes(request))
      missing("it refuses logprobs (" + refusal_ + "), which forcing a row needs");
  }

  void try_signature() {
    const Outcome outcome = client_.complete(forcing_.single_out(tiny_model::kSignatureToken));
    if (offer_.neutral.prompt.empty() || !outcome.done() ||
        !outcome.first().text.starts_with(tiny_model::kSignature))
      return;
    offer_.model = Model::kTiny;
    offer_.eos = tiny_model::kEos;
    vocab_ = tiny_model::kVocab;
  }

  // Asks for each token in turn, and keeps those that come back as text of their own.
  void identify(const std::vector<Id>& ids, std::vector<Token>& found) {
    std::vector<Completion> requests;
    requests.reserve(ids.size());
    for (const Id id : ids) requests.push_back(forcing_.single_out(id));
    const std::vector<Outcome> outcomes = client_.complete(requests, Client::Errors::kExpected);
    for (std::size_t index = 0; index < ids.size(); ++index) {
      if (!outcomes[index].done()) {
        refusal_ = outcomes[index].why;
        continue;
      }
      const Choice& choice = outcomes[index].first();
      // A server that overruns max_tokens must still be judged for it.
      const std::string& text = choice.tokens.size() > 1 ? choice.tokens.front() : choice.text;
      texts_.insert(text);
      ++answered_;
      const bool readable =
          std::all_of(text.begin(), text.end(), [](char c) { return c >= ' ' && c <= '~'; });
      const auto clashes = [&](const Token& other) {
        return text.starts_with(other.text) || other.text.starts_with(text);
      };
      if (choice.stopped || !readable || text.empty() ||
          std::any_of(found.begin(), found.end(), clashes))
        continue;
      found.push_back({ids[index], text});
      if (!choice.logprobs.empty()) logprobs_.push_back(choice.logprobs.front());
    }
  }

  std::vector<Token> readable_tokens() {
    Id next = offer_.model == Model::kTiny ? tiny_model::kFirstPairOfLetters
              : vocab_                     ? std::min(kFirstPlainToken, *vocab_ / 3)
                                           : kFirstPlainToken;
    const std::size_t most = std::min<std::size_t>(kMostTokensTried, vocab_.value_or(INT32_MAX));
    std::vector<Token> found;
    for (std::size_t tried = 0; tried < most && found.size() <= kTokensWanted;) {
      std::vector<Id> ids;
      for (; ids.size() < kTokensTriedAtOnce && tried < most; ++tried, ++next)
        ids.push_back(vocab_ ? next % *vocab_ : next);
      const std::size_t answered_before = answered_;
      identify(ids, found);
      // If none was answered, the vocabulary must end before these.
      if (!vocab_ && answered_ == answered_before) {
        if (next <= kFirstPlainToken) break;
        next = 0;
      }
      // Two requests that differ only in their bias, and one reply. Control tokens have no text.
      if (answered_ >= kLeastTokens && texts_.size() == 1 && !texts_.begin()->empty()) break;
    }
    return found;
  }

  void choose_tokens() {
    std::vector<Token> found = readable_tokens();
    if (answered_ == 0) missing("it answered no request that has a logit_bias (" + refusal_ + ")");
    if (texts_.size() == 1 || !obeys_bias(found))
      missing("it ignores logit_bias, which forces a row");
    if (logprobs_.size() < found.size())
      missing("it returns no log-probabilities (logprobs), which forcing a row needs");
    // After such a bias a token is certain. Before it, no more than one can be.
    const auto certain = std::count_if(logprobs_.begin(), logprobs_.end(),
                                       [](double value) { return value > -0.5; });
    offer_.raw_logprobs = 2 * static_cast<std::size_t>(certain) < logprobs_.size();

    if (!offer_.neutral.prompt.empty()) offer_.neutral.prompt = {found.front().id};
    found.erase(found.begin());
    const Values own = forcing_.own_logprobs(offer_.neutral.prompt, found);
    for (std::size_t index = 0; index < found.size(); ++index) {
      if (own[index] >= kLeastOwnLogprob && own[index] <= 0 && offer_.tokens.size() < kTokensWanted)
        offer_.tokens.push_back(found[index]);
    }
    std::sort(offer_.tokens.begin(), offer_.tokens.end(),
              [](const Token& a, const Token& b) { return a.id < b.id; });
    if (offer_.tokens.size() < kLeastTokens) {
      missing("only " + std::to_string(offer_.tokens.size()) +
              " tokens have both text of their own and usable log-probabilities (logprobs), and " +
              std::to_string(kLeastTokens) + " are needed");
    }
  }

  // Tokens that came at random would not come again.
  bool obeys_bias(const std::vector<Token>& found) {
    std::vector<Completion> requests;
    for (std::size_t index = 0; index < std::min(found.size(), kLeastTokens); ++index)
      requests.push_back(forcing_.single_out(found[index].id));
    std::size_t again = 0;
    const std::vector<Outcome> outcomes = client_.complete(requests);
    for (std::size_t index = 0; index < outcomes.size(); ++index)
      again += outcomes[index].done() && outcomes[index].first().text.starts_with(found[index].text)
                   ? 1
                   : 0;
    return 2 * again > outcomes.size();
  }

  // A server that does not state its context shows it, one doubling at a time.
  void try_lengths() {
    Completion request = forcing_.single_out(offer_.tokens.front().id);
    const bool by_prompt = !request.prompt.empty();
    while (client_.context < (by_prompt ? kContextWanted : kContextWantedForText)) {
      const std::size_t shown = std::exchange(client_.context, 2 * client_.context);
      while (context_needed(request) < client_.context) {
        if (by_prompt) request.prompt.push_back(offer_.neutral.prompt.front());
        if (!by_prompt) ++request.max_tokens;
      }
      if (client_.complete(request).done()) continue;
      client_.context = shown;
      return;
    }
  }

  // vLLM refuses several choices at a temperature of 0.
  Completion with_choices(const Token& token, std::size_t choices) const {
    Completion request = forcing_.single_out(token.id);
    request.settings = offer_.neutral.settings;
    request.choices = choices;
    return request;
  }

  void try_choices() {
    for (std::size_t choices = 2; choices <= kMostChoices; choices *= 2) {
      const Outcome outcome = client_.complete(with_choices(offer_.tokens.front(), choices));
      if (!outcome.done()) return;
      if (outcome.reply.choices.size() != choices) {
        offer_.ignored_choices = choices;
        return;
      }
      offer_.most_choices = choices;
    }
  }

  std::span<const Token> some_tokens() const {
    return std::span(offer_.tokens).first(kLeastTokens);
  }

  std::vector<Id> prompt_with(std::size_t tokens) const {
    std::vector<Id> prompt = offer_.neutral.prompt;
    while (!prompt.empty() && prompt.size() <= tokens)
      prompt.push_back(offer_.tokens[(prompt.size() + tokens) % kLeastTokens].id);
    return prompt;
  }

  static double largest_difference(const Values& a, const Values& b) {
    double largest = 0;
    for (std::size_t index = 0; index < a.size(); ++index) {
      const double difference = std::abs(a[index] - b[index]);
      largest = std::isnan(difference) ? INFINITY : std::max(largest, difference);
    }
    return largest;
  }

  void try_contexts() {
    if (offer_.neutral.prompt.empty()) return;
    const Values first = forcing_.own_logprobs(offer_.neutral.prompt, some_tokens());
    for (const std::size_t tokens : {1, 2, 7, 70}) {
      if (largest_difference(first, forcing_.measure(prompt_with(tokens), some_tokens())) >
          kFloatError / 2)
        return;
    }
    offer_.model = Model::kContextFree;
  }

  // No API gives the ID, so those of well-known vocabularies are tried, if they are sure to exist.
  void find_eos() {
    const Id vocab = vocab_.value_or(offer_.tokens.back().id);
    for (const Id id : {Id{2}, Id{1}, Id{0}, vocab - 1, Id{50256}, Id{128001}, Id{128009},
                        Id{151643}, Id{151645}, Id{199999}, Id{200002}}) {
      if (id >= vocab) continue;
      Completion request = forcing_.single_out(id);
      request.max_tokens = 2;
      const Outcome outcome = client_.complete({&request, 1}, Client::Errors::kExpected).front();
      if (!outcome.done() || !outcome.first().stopped || !outcome.first().text.empty()) continue;
      const Token token{id, ""};
      if (!std::isfinite(forcing_.own_logprobs(offer_.neutral.prompt, {&token, 1}).front()))
        continue;
      offer_.eos = id;
      return;
    }
  }

  // Logits move with the batch and the cache, so they are read again alone, together and in
  // choices.
  double spread_of_logprobs(const std::vector<Id>& prompt) {
    const Values first = forcing_.own_logprobs(prompt, some_tokens());
    Values alone;
    std::vector<Completion> requests;
    for (const Token& token : some_tokens()) {
      alone.push_back(forcing_.measure(prompt, {&token, 1}).front());
      requests.push_back(with_choices(token, std::min(1 + requests.size(), offer_.most_choices)));
      requests.back().prompt = prompt;
    }
    double spread = std::max(largest_difference(first, alone),
                             largest_difference(first, forcing_.measure(prompt, some_tokens())));
    if (!offer_.raw_logprobs) return spread;
    const std::vector<Outcome> outcomes = client_.complete(requests);
    for (std::size_t index = 0; index < outcomes.size(); ++index) {
      for (const Choice& choice : outcomes[index].reply.choices) {
        if (!choice.logprobs.empty())
          spread = std::max(spread, largest_difference({first[index]}, choice.logprobs));
      }
    }
    return spread;
  }

  // Whether the higher of two forced logits always wins. Every way of taking only the best token
  // is on, so that a fault in one of them is not mistaken for an error in the row.
  bool resolves(double gap) {
    Settings best_only;
    if (offer_.greedy) best_only.temperature = 0;
    if (offer_.accepts(Link::kTopK)) best_only.top_k = 1;
    if (offer_.accepts(Link::kTopP)) best_only.top_p = 0.01;
    Random random(0);
    std::vector<Completion> requests;
    std::vector<std::string> winners;
    for (std::size_t pair = 0; pair < 2 * kLeastTokens; ++pair) {
      // Logits that are not round show a bias that the server rounds.
      Values row(kLeastTokens, -4);
      const std::size_t winner = pair % kLeastTokens;
      const std::size_t loser =
          (winner + (pair < kLeastTokens ? 1 : kLeastTokens - 1)) % kLeastTokens;
      row[loser] = random.unit();
      row[winner] = row[loser] + gap;
      const std::optional<ForcedRow> forced = forcing_.force(row, best_only);
      if (!forced) return false;
      requests.push_back(forced->request);
      winners.push_back(forced->tokens[winner].text);
    }
    const std::vector<Outcome> outcomes = client_.complete(requests);
    return std::equal(outcomes.begin(), outcomes.end(), winners.begin(),
                      [](const Outcome& outcome, const std::string& text) {
                        return outcome.done() && outcome.first().text.starts_with(text);
                      });
  }

  void measure_error() {
    double& error = offer_.logit_error = kFloatError;
    // The tiny model's logits are exact in every type, so any further error is the server's fault.
    if (offer_.model == Model::kTiny) return;
    error += kSafetyFactor * std::max(spread_of_logprobs(offer_.neutral.prompt),
                                      spread_of_logprobs(prompt_with(kLongestMeasuredHistory)));
    if (error > kMostLogitError) {
      missing("its log-probabilities (logprobs) for one prompt differ by " +
              rounded_text(error / kSafetyFactor) +
              " between requests, so no row can be forced. Serve the model that nucert-tiny-model "
              "writes");
    }
    if (resolves(2 * error)) return;
    do {
      error *= 2;
      if (kSafetyFactor * error > kMostLogitError)
        missing(
            "the likeliest token of a forced row does not win, so its logit_bias or its "
            "log-probabilities (logprobs) are wrong or too coarse");
    } while (!resolves(2 * error));
    error *= kSafetyFactor;
  }

  Client& client_;
  Forcing& forcing_;
  Offer& offer_;
  std::optional<Id> vocab_;
  bool said_context_ = false;
  std::string refusal_;  // The last one.
  // Of the tokens that were singled out.
  std::size_t answered_ = 0;
  std::set<std::string> texts_;
  Values logprobs_;
};

}  // namespace

void survey(Client& client, Forcing& forcing, Offer& offer, const std::string& model,
            const std::string& engine) {
  Survey(client, forcing, offer).run(model, engine);
}

}  // namespace nucert::harness
