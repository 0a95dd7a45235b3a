#include "certify/server/chain_search.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "certify/server/forcing.h"
#include "certify/server/tiny_model.h"
#include "harness/generate/random.h"
#include "harness/links/links.h"
#include "reference/plain.h"

namespace nucert::harness {
namespace {

using Answer = std::vector<Id>;

// Questions cost nothing until two candidates disagree on one.
constexpr int kQuestionsConsidered = 3000;
constexpr int kLongQuestionsConsidered = 60;
constexpr int kMostMisfits = 3;
// A kept token that has this share is missed by so many draws once in 10^8 tries.
constexpr double kLeastShare = 0.07;
constexpr std::int64_t kDrawsForKeptTokens = 256;
// The windows of llama.cpp and of mlx-lm. Any other must be declared.
constexpr std::int64_t kWindows[] = {0, 64, 20};
constexpr std::int64_t kLongOutput = 90;

struct Question {
  Values row;
  Settings settings;
  std::int64_t steps;  // Of greedy decoding, or 0 to ask which tokens are kept.
};

class ChainSearch {
 public:
  ChainSearch(Subject& server, const Offer& offer, EnumSet<Link> links)
      : server_(server), offer_(offer), links_(links) {
    for (const FixedTable& table : tiny_model::tables()) {
      if (table.rows.size() == 1 && table.rows.front().size() <= kUsualTokens)
        rows_.push_back(table.rows.front());
    }
  }

  FoundChain run() {
    std::vector<Link> links(found_.chain.begin(), found_.chain.end());
    const auto first_cut = std::ranges::find(links, Link::kTemperature);
    const auto chain = [&] {
      Chain ordered = Chain::none();
      for (const Link link : links) ordered.add(link);
      return ordered;
    };
    std::vector<FoundChain> candidates;
    do {
      candidates.push_back({chain()});
    } while (std::next_permutation(first_cut, links.end()));
    narrow(candidates, kQuestionsConsidered, [&] { return about_cuts(); });
    if (!offer_.greedy) return found_;

    candidates.clear();
    links.assign(found_.chain.begin(), found_.chain.end());
    // Without tables it is the bias that makes the row, so it has to come first.
    do {
      for (const std::int64_t window : kWindows) {
        for (const Reads repetition : {Reads::kAll, Reads::kOutput}) {
          for (const Reads others : {Reads::kOutput, Reads::kAll})
            candidates.push_back({chain(), {repetition, others, others, window}});
        }
      }
    } while (std::next_permutation(links.begin() + (offer_.tables ? 0 : 1), first_cut));
    const bool later_steps = offer_.every_step_is_known();
    narrow(candidates, kQuestionsConsidered, [&] { return about_edits(later_steps ? 3 : 1); });
    // A window on the output alone shows only in an output that is longer.
    if (later_steps)
      narrow(candidates, kLongQuestionsConsidered, [&] { return about_edits(kLongOutput); });
    return found_;
  }

 private:
  void narrow(std::vector<FoundChain>& alive, int questions,
              const std::function<Question()>& draw) {
    for (int count = 0, misfits = 0;
         count < questions && alive.size() > 1 && misfits < kMostMisfits; ++count) {
      const Question question = draw();
      std::set<Answer> foreseen;
      for (const FoundChain& candidate : alive) {
        if (const std::optional<Answer> answer = foresee(question, candidate))
          foreseen.insert(*answer);
      }
      const std::optional<Answer> got = foreseen.size() > 1 ? ask(question) : std::nullopt;
      if (!got) {
        misfits += foreseen.size() > 1 ? 1 : 0;
        continue;
      }
      std::vector<FoundChain> left = alive;
      std::erase_if(left, [&](const FoundChain& candidate) {
        return foresee(question, candidate).value_or(*got) != *got;
      });
      if (left.empty()) {
        ++misfits;
        found_.fits = false;
      } else {
        alive = std::move(left);
      }
    }
    found_.chain = alive.front().chain;
    found_.history = alive.front().history;
  }

  void maybe_set(Link link, double value, Settings& settings) {
    if (links_.has(link) && !random_.one_in(3)) reference::rule_of(link).set(settings, value);
  }

  Question about_cuts() {
    Question question{random_.pick(rows_), {}, 0};
    Settings& settings = question.settings;
    maybe_set(Link::kTemperature, random_.pick({0.5, 2.0}), settings);
    maybe_set(Link::kTopK, static_cast<double>(random_.between(2, 4)), settings);
    maybe_set(Link::kTopP, random_.uniform(0.3, 0.9), settings);
    maybe_set(Link::kMinP, random_.uniform(0.2, 0.8), settings);
    return question;
  }

  // The prompt starts with tokens that its end lacks, so that a window shows.
  Question about_edits(std::int64_t steps) {
    Question question{random_.pick(rows_), {.temperature = 0}, steps};
    Settings& settings = question.settings;
    const auto any_token = [&] { return static_cast<Id>(random_.below(question.row.size())); };
    if (!offer_.neutral.prompt.empty()) {
      settings.prompt_tokens = {any_token(), any_token()};
      if (steps > 1) settings.prompt_tokens.resize(random_.pick({2, 30, 80}), any_token());
    }
    if (offer_.model == Offer::Model::kTiny)
      maybe_set(Link::kRepetitionPenalty, random_.uniform(1.2, 2), settings);
    maybe_set(Link::kPresencePenalty, random_.uniform(0.2, 2), settings);
    maybe_set(Link::kFrequencyPenalty, random_.uniform(0.02, 0.15), settings);
    if (offer_.tables && links_.has(Link::kLogitBias) && random_.one_in(2))
      settings.logit_bias = {{any_token(), random_.uniform(-2, 2)}};
    return question;
  }

  // Nothing if the answer is too close to call.
  std::optional<Answer> foresee(const Question& question, const FoundChain& candidate) const {
    Settings settings = question.settings;
    settings.chain = candidate.chain;
    settings.history = candidate.history;
    const double margin = 0.002 + 4 * offer_.logit_error;
    if (question.steps == 0) return kept_tokens(question.row, settings, margin);
    while (std::ssize(settings.output_tokens) < question.steps) {
      const Values row = reference::edited(question.row, settings);
      const std::vector<Id> ranking = reference::rank(row, Input::kLogits);
      if (row[ranking[0]] - row[ranking[1]] < margin) return std::nullopt;
      settings.output_tokens.push_back(ranking[0]);
    }
    return settings.output_tokens;
  }

  static std::optional<Answer> kept_tokens(const Values& row, const Settings& settings,
                                           double margin) {
    const Answer kept = reference::PlainStep<double>(row, settings).nucleus();
    for (const double factor : {1 - margin, 1 + margin}) {
      Settings moved = settings;
      if (moved.top_p < 1) moved.top_p = std::clamp(moved.top_p * factor, 0.01, 1.0);
      moved.min_p = std::min(moved.min_p / factor, 1.0);
      if (reference::PlainStep<double>(row, moved).nucleus() != kept) return std::nullopt;
    }
    Values weights;
    double total = 0;
    for (const Id token : kept)
      total += weights.emplace_back(std::exp(row[token] / settings.temperature));
    return std::ranges::min(weights) < kLeastShare * total ? std::nullopt : std::optional(kept);
  }

  std::optional<Answer> ask(const Question& question) {
    const std::int64_t due = question.steps > 0 ? question.steps : kDrawsForKeptTokens;
    Case request{.settings = question.settings, .rows = {question.row}, .seed = -1};
    if (offer_.tables) {
      ScenarioRequest one{.settings = question.settings, .max_new_tokens = due};
      if (one.settings.prompt_tokens.empty()) one.settings.prompt_tokens = {0};
      request.op = Op::kScenario;
      request.scenario = {{one}, {{Event::Kind::kAdd, 0}}};
    } else if (question.steps > 0) {
      request.op = Op::kGenerateSeeded;
      request.rows.resize(static_cast<std::size_t>(due), question.row);
      request.max_new_tokens = due;
    } else {
      request.op = Op::kSampleSeeded;
      request.count = due;
    }
    const Reply whole = server_.answer(request);
    const Reply& reply = whole.replies.empty() ? whole : whole.replies.front();
    if (reply.kind != Reply::Kind::kAnswer) return std::nullopt;
    const std::set<Id> kept(reply.tokens.begin(), reply.tokens.end());
    return question.steps > 0 ? reply.tokens : Answer(kept.begin(), kept.end());
  }

  Subject& server_;
  const Offer& offer_;
  EnumSet<Link> links_;
  std::vector<Values> rows_;
  Random random_{0};
  FoundChain found_;
};

}  // namespace

FoundChain search_chain(Subject& server, const Offer& offer, EnumSet<Link> links) {
  return ChainSearch(server, offer, links).run();
}

}  // namespace nucert::harness
