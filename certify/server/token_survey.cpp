#include "certify/server/token_survey.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "certify/server/tiny_model.h"
#include "harness/generate/random.h"
#include "harness/model/text.h"

namespace nucert::harness {
namespace {

constexpr std::size_t kLeastTokens = 12;
// Many tokens have no text, or one that another starts with.
constexpr std::size_t kTriesForEachToken = 4;
constexpr std::size_t kTokensTriedAtOnce = 32;
// The bias can still lift such a token all the way.
constexpr double kLeastOwnLogprob = -27;
// The most entries of logit_bias that vLLM takes, and that OpenAI does.
constexpr std::size_t kLimitsOnBiases[] = {1024, 300};

// Beyond this a probability is in doubt by two thirds of itself, and no case shows anything.
constexpr double kMostLogitError = 0.25;
// The largest of a few dozen measurements is not the largest of a whole run.
constexpr double kSafetyFactor = 2;

// A token that is part of a character comes back as U+FFFD.
bool is_readable(const std::string& text) {
  const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7f; };
  return !text.empty() && std::ranges::none_of(text, is_control) &&
         text.find("\uFFFD") == std::string::npos;
}

class TokenSurvey {
 public:
  TokenSurvey(Client& client, Forcing& forcing, Offer& offer)
      : client_(client), forcing_(forcing), offer_(offer) {}

  void choose_tokens() {
    const std::optional<Id> vocab = offer_.vocab;
    const Id first = offer_.model == Offer::Model::kTiny ? tiny_model::kFirstWord
                     : vocab                             ? std::min(kFirstPlainToken, *vocab / 3)
                                                         : kFirstPlainToken;
    std::vector<Token> found;
    add_readable_tokens(first, kUsualTokens + 1, found);
    if (answered_ == 0)
      cannot_judge("it answered no request that has a logit_bias (" + refusal_ + ")");
    if (found.empty()) cannot_judge("none of the tokens that it was asked for has any text");
    if (texts_.size() == 1 || !obeys_bias(found))
      cannot_judge("it ignores logit_bias, which forces a row");
    if (logprobs_.size() < found.size())
      cannot_judge("it returns no log-probabilities (logprobs), which forcing a row needs");
    // After such a bias a token is certain. Before it, no more than one can be.
    const auto certain =
        std::ranges::count_if(logprobs_, [](const auto& entry) { return entry.second > -0.5; });
    offer_.raw_logprobs = 2 * static_cast<std::size_t>(certain) < logprobs_.size();

    if (!offer_.neutral.prompt.empty()) offer_.neutral.prompt = {found.front().id};
    keep_liftable(std::span(found).subspan(1), kUsualTokens);
    std::ranges::sort(offer_.tokens, {}, &Token::id);
    if (offer_.tokens.size() < kLeastTokens) {
      cannot_judge(
          "only " + std::to_string(offer_.tokens.size()) +
          " tokens have both text of their own and usable log-probabilities (logprobs), and " +
          std::to_string(kLeastTokens) + " are needed");
    }
  }

  void measure_model() {
    try_contexts();
    find_eos();
    measure_error();
  }

  void add_tokens(std::size_t wanted) {
    const std::size_t usual = offer_.tokens.size();
    if (usual < kUsualTokens || wanted <= usual) return;
    const std::size_t most = std::min(wanted, most_biases());
    const Id next = offer_.tokens.back().id + 1;
    if (offer_.tables) {
      for (Id id = next; id < tiny_model::kLowTokens && offer_.tokens.size() < most; ++id)
        offer_.tokens.push_back({id, tiny_model::text_of(id)});
      return;
    }
    std::vector<Token> found = offer_.tokens;
    add_readable_tokens(next, most, found);
    if (offer_.raw_logprobs) {
      for (const auto& [token, logprob] : logprobs_) forcing_.remember(token, logprob);
    }
    // The token of the prompt may have come round again.
    std::erase_if(found, [&](const Token& token) {
      return std::ranges::count(offer_.neutral.prompt, token.id) > 0;
    });
    keep_liftable(std::span(found).subspan(usual), most);
    // The judge would demand wide nuclei of rows that are too short to be sure of one.
    if (offer_.tokens.size() < 2 * kUsualTokens) offer_.tokens.resize(usual);
  }

 private:
  // Only IDs that are known to exist are named, since another may stop a server.
  std::size_t most_biases() {
    const Id known = offer_.vocab.value_or(offer_.tokens.back().id);
    for (const std::size_t limit : kLimitsOnBiases) {
      Completion request = forcing_.single_out(offer_.tokens.front().id);
      for (Id id = 0; id < known && request.logit_bias.size() < limit; ++id) {
        if (id != offer_.tokens.front().id) request.logit_bias.push_back({id, -1});
      }
      if (client_.complete({&request, 1}, Client::Errors::kExpected).front().done())
        return request.logit_bias.size();
    }
    return 0;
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
      const auto clashes = [&](const Token& other) {
        return text.starts_with(other.text) || other.text.starts_with(text);
      };
      if (choice.stopped || !is_readable(text) || std::ranges::any_of(found, clashes)) continue;
      found.push_back({ids[index], text});
      if (!choice.logprobs.empty()) logprobs_[ids[index]] = choice.logprobs.front();
    }
  }

  void add_readable_tokens(Id next, std::size_t wanted, std::vector<Token>& found) {
    const std::optional<Id> vocab = offer_.vocab;
    const bool may_start_again = found.empty();
    const std::size_t most =
        std::min<std::size_t>(kTriesForEachToken * wanted, vocab.value_or(INT32_MAX));
    for (std::size_t tried = 0; tried < most && found.size() < wanted;) {
      std::vector<Id> ids;
      for (; ids.size() < kTokensTriedAtOnce && tried < most; ++tried, ++next)
        ids.push_back(vocab ? next % *vocab : next);
      const std::size_t answered_before = answered_;
      identify(ids, found);
      // If none was answered, the vocabulary must end before these.
      if (!vocab && answered_ == answered_before) {
        if (next <= kFirstPlainToken || !may_start_again) break;
        next = 0;
      }
      // Requests that differ only in their bias, and one reply.
      if (answered_ >= kLeastTokens && texts_.size() == 1 && is_readable(*texts_.begin())) break;
    }
  }

  void keep_liftable(std::span<const Token> found, std::size_t most) {
    const Values own = forcing_.own_logprobs(offer_.neutral.prompt, found);
    for (std::size_t index = 0; index < found.size(); ++index) {
      if (own[index] >= kLeastOwnLogprob && own[index] <= 0 && offer_.tokens.size() < most)
        offer_.tokens.push_back(found[index]);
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
    offer_.model = Offer::Model::kContextFree;
  }

  // No API gives the ID, so those of well-known vocabularies are tried. One that does not exist may
  // stop a server, but vLLM and SGLang, which do not state their vocabulary, refuse it.
  void find_eos() {
    const Id vocab = offer_.vocab.value_or(offer_.tokens.back().id);
    const bool refuses_others = offer_.engine == "vllm" || offer_.engine == "sglang";
    for (const Id id : {Id{2}, Id{1}, Id{0}, vocab - 1, Id{50256}, Id{128001}, Id{128009},
                        Id{151643}, Id{151645}, Id{199999}, Id{200002}}) {
      if (id >= vocab && !refuses_others) continue;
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
      requests.push_back(
          forcing_.with_choices(token.id, std::min(1 + requests.size(), offer_.most_choices)));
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
    double& error = offer_.logit_error;
    error += kSafetyFactor * std::max(spread_of_logprobs(offer_.neutral.prompt),
                                      spread_of_logprobs(prompt_with(kLongestMeasuredHistory)));
    if (error > kMostLogitError) {
      cannot_judge(
          "its log-probabilities (logprobs) for one prompt differ by " +
          rounded_text(error / kSafetyFactor) +
          " between requests, so no row can be forced. Serve the model that nucert-tiny-model "
          "writes");
    }
    if (resolves(2 * error)) return;
    do {
      error *= 2;
      if (kSafetyFactor * error > kMostLogitError)
        cannot_judge(
            "the likeliest token of a forced row does not win, so its logit_bias or its "
            "log-probabilities (logprobs) are wrong or too coarse");
    } while (!resolves(2 * error));
    error *= kSafetyFactor;
  }

  Client& client_;
  Forcing& forcing_;
  Offer& offer_;
  std::string refusal_;  // The last one.
  // Of the tokens that were singled out.
  std::size_t answered_ = 0;
  std::set<std::string> texts_;
  std::map<Id, double> logprobs_;
};

}  // namespace

void cannot_judge(const std::string& why) {
  throw SubjectLost("the server cannot be judged: " + why);
}

void find_tokens(Client& client, Forcing& forcing, Offer& offer) {
  TokenSurvey(client, forcing, offer).choose_tokens();
}

void measure_model(Client& client, Forcing& forcing, Offer& offer) {
  TokenSurvey(client, forcing, offer).measure_model();
}

void find_more_tokens(Client& client, Forcing& forcing, Offer& offer, std::size_t wanted) {
  TokenSurvey(client, forcing, offer).add_tokens(wanted);
}

}  // namespace nucert::harness
