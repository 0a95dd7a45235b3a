#include "harness/explain/culprits.h"

#include <algorithm>
#include <utility>

#include "harness/judge/log_probability.h"
#include "harness/judge/request_check.h"
#include "harness/judge/scenario_steps.h"
#include "harness/links/links.h"
#include "harness/model/scenario_rules.h"
#include "harness/model/story.h"

namespace nucert::harness::diagnose {
namespace {

constexpr std::size_t kMostCulprits = 2;

// What the engine may have taken a request for, at the token that went wrong.
struct Guess {
  std::string text;  // It follows "behaves as if".
  ScenarioRequest request;
  std::vector<Id> history;  // What the penalties read.
  std::vector<Id> output;   // What the masks, the stops and the table read.
};

class Guesser {
 public:
  Guesser(const Seen& seen, std::size_t at)
      : seen_(seen),
        scenario_(seen.request().scenario),
        name_(request_name(seen.failure.row_index)),
        reply_(seen.reply().replies[seen.failure.row_index]),
        at_(at),
        truth_{"",
               scenario_.requests[seen.failure.row_index],
               {reply_.tokens.data(), reply_.tokens.data() + at},
               {reply_.tokens.data(), reply_.tokens.data() + at}} {}

  // The guesses under which the token would be right. A neighbour's state comes first.
  std::vector<std::string> culprits(bool neighbours, const Terms& terms) {
    // The fault is then not in this token, and a guess that changes nothing would fit it.
    if (choices_if_it_fits(truth_, terms)) return {};
    for (std::size_t other = 0; neighbours && other < scenario_.requests.size(); ++other) {
      if (other != seen_.failure.row_index) guess_at_neighbour(other);
    }
    guess_at_own_state();
    // One that allows any token fits by chance, so those that leave the fewest are the best.
    std::vector<std::string> texts;
    std::size_t fewest = SIZE_MAX;
    for (const Guess& guess : guesses_) {
      const std::optional<std::size_t> choices = choices_if_it_fits(guess, terms);
      if (!choices || *choices > fewest) continue;
      if (*choices < std::exchange(fewest, *choices)) texts.clear();
      if (texts.size() < kMostCulprits) texts.push_back(guess.text);
    }
    return texts;
  }

 private:
  template <class Change>
  void guess(const std::string& text, const Change& change) {
    Guess changed = truth_;
    change(changed);
    changed.text = text;
    guesses_.push_back(std::move(changed));
  }

  // One guess for each setting and constraint, which is taken from `source`.
  void guess_at_settings(const ScenarioRequest& source, const std::string& whose) {
    const auto take = [&](std::string_view what, const auto& change) {
      guess(name_ + " had " + whose + " " + std::string(what),
            [&](Guess& one) { change(one.request); });
    };
    for (const Link link : truth_.request.settings.chain) {
      take(name_of(link), [&](ScenarioRequest& one) {
        if (link == Link::kLogitBias) one.settings.logit_bias = source.settings.logit_bias;
        reference::rule_of(link).set(one.settings, reference::rule_of(link).value(source.settings));
      });
    }
    const auto take_constraint = [&](std::string_view what, auto member) {
      take(what,
           [&](ScenarioRequest& one) { one.constraints.*member = source.constraints.*member; });
    };
    take_constraint("eos_token_id", &Constraints::eos_token_id);
    take_constraint("stop_token_ids", &Constraints::stop_token_ids);
    take_constraint("min_tokens", &Constraints::min_tokens);
    take_constraint("bad_words", &Constraints::bad_words);
    take_constraint("grammar", &Constraints::grammar);
  }

  void guess_at_neighbour(std::size_t other) {
    const ScenarioRequest& source = scenario_.requests[other];
    const std::string whose = request_name(other) + "'s";
    const std::vector<Id>& tokens = seen_.reply().replies[other].tokens;
    guess(name_ + "'s penalties read " + whose + " output as well as its own", [&](Guess& one) {
      one.history.insert(one.history.begin(), tokens.begin(), tokens.end());
    });
    guess_at_settings(source, whose);
    guess(name_ + " had " + whose + " max_new_tokens",
          [&](Guess& one) { one.request.max_new_tokens = source.max_new_tokens; });
    guess(name_ + "'s penalties read " + whose + " output in place of its own",
          [&](Guess& one) { one.history = tokens; });
    guess(name_ + "'s penalties read " + whose + " prompt", [&](Guess& one) {
      std::vector<Id>& prompt = one.request.settings.prompt_tokens;
      prompt.insert(prompt.begin(), source.settings.prompt_tokens.begin(),
                    source.settings.prompt_tokens.end());
    });
  }

  void guess_at_own_state() {
    const std::vector<Id>& prompt = truth_.request.settings.prompt_tokens;
    if (at_ > 0)
      guess(name_ + "'s penalties missed its last token",
            [](Guess& one) { one.history.pop_back(); });
    guess(name_ + "'s penalties had lost its output", [](Guess& one) { one.history.clear(); });
    guess(name_ + "'s penalties read only the last token of its prompt",
          [&](Guess& one) { one.request.settings.prompt_tokens = {prompt.back()}; });
    for (const std::int64_t more : {1, -1}) {
      const std::string by = more > 0 ? " were one higher" : " were one lower";
      if (truth_.request.constraints.min_tokens > 0)
        guess(name_ + "'s min_tokens" + by,
              [&](Guess& one) { one.request.constraints.min_tokens += more; });
    }
    guess(name_ + "'s prompt counted as output", [&](Guess& one) {
      one.request.max_new_tokens += std::ssize(prompt);
      one.output.insert(one.output.begin(), prompt.begin(), prompt.end());
    });
    guess_at_settings({}, "no");
  }

  // Among how many tokens the guess would have had the engine choose.
  std::optional<std::size_t> choices_if_it_fits(const Guess& guess, const Terms& terms) const {
    const ScenarioRequest& request = guess.request;
    const bool ended = at_ == reply_.tokens.size();
    if (request.is_over(guess.output) != ended) return std::nullopt;
    if (ended) return 1;
    Case step = step_after(seen_.request(), request, guess.output);
    step.settings.output_tokens = guess.history;
    if (refusal_of(step)) return std::nullopt;
    StepJudge judge(step.rows.front(), step.settings, step.dtype, terms);
    const std::span token(&reply_.tokens[at_], 1);
    const bool fits =
        judge.row().place_of(token[0]) && judge.allows({Observation::Kind::kSupport, token, {}}) &&
        (seen_.failure.check != Check::kLogProbability ||
         !check_log_probabilities(judge, token, {&reply_.logprobs[at_], 1}, nullptr).mismatch);
    return fits ? std::optional(judge.readings().front().sizes().least) : std::nullopt;
  }

  const Seen& seen_;
  const Scenario& scenario_;
  std::string name_;
  const Reply& reply_;
  std::size_t at_;
  Guess truth_;
  std::vector<Guess> guesses_;
};

std::string what_happened(const Failure& failure, const std::string& name) {
  switch (failure.check) {
    case Check::kReply:
      return "the engine could not answer";
    case Check::kStopAtEos:
    case Check::kStopAtLimit:
      return name + "'s end went unnoticed";
    case Check::kEarlyStop:
      return name + " had been ended for no reason of its own";
    case Check::kMasked:
    case Check::kHeldBack:
      return name + "'s mask was not applied to that token";
    case Check::kSameSeed:
      return name + "'s tokens did not follow from its seed";
    case Check::kLogProbability:
      return name + "'s log-probabilities were those of another distribution";
    case Check::kFrequencies:
      return name + "'s tokens came from another distribution";
    case Check::kSuccessiveTokens:
      return name + "'s random numbers were used more than once";
    case Check::kAcrossSeeds:
      return name + " shared its random numbers with another request";
    default:
      return name + " had other state than its own";
  }
}

}  // namespace

std::optional<Cause> cause_in_scenario(const Trial& trial, const Failure& failure, Subject& subject,
                                       const Waivers& waivers, const Terms& terms) {
  std::vector<Reply> replies;
  const auto failures_in = [&](const Trial& some) {
    replies = ask(subject, some);
    if (replies.back().needs_restart()) subject.restart();
    return waivers.assess(some, replies).failures;
  };
  // An engine that hangs is not asked again.
  if (failure.symptom == Reply::Kind::kHang) return std::nullopt;
  const Case& whole = trial[failure.case_index];
  // It is sent twice, so that a seed which gives other tokens each time is wrong alone too.
  Trial alone(2, whole);
  alone[0].scenario = alone[1].scenario = whole.scenario.alone(failure.row_index);
  // Tokens that were counted together need as many alone, or passing would show nothing.
  for (Case& one : alone) {
    if (kCountChecks.has(failure.check))
      one.scenario.requests[0].max_new_tokens = static_cast<std::int64_t>(whole.tokens_due());
  }
  const bool right_alone = has_company(whole.scenario) && failures_in(alone).empty();
  Trial undrafted = right_alone ? trial : alone;
  for (Case& one : undrafted) one.scenario = {one.scenario.requests, one.scenario.script};
  const bool needs_drafts = whole.scenario.draft_tokens > 0 && failures_in(undrafted).empty();

  const std::vector<Failure> again = failures_in(trial);
  const auto same = std::ranges::find_if(again, [&](const Failure& one) {
    return one.check == failure.check && one.case_index == failure.case_index &&
           one.row_index == failure.row_index;
  });
  if (same == again.end()) return std::nullopt;
  std::string text;
  if (same->token_index) {
    const Seen seen{trial, replies, *same};
    for (const std::string& one : Guesser(seen, *same->token_index).culprits(right_alone, terms))
      text += (text.empty() ? "" : ", or as if ") + one;
  }
  const std::string name = request_name(failure.row_index);
  if (text.empty()) text = what_happened(failure, name);
  // One long request drafts at other positions than many short ones, so it shows nothing of them.
  if (right_alone && needs_drafts &&
      EnumSet{Check::kFrequencies, Check::kSuccessiveTokens}.has(failure.check))
    return Cause{kDraftsCause, text + ". The scenario is right without drafts"};
  text += ". " + name +
          (right_alone ? " is right when it runs alone" : " is wrong even when it runs alone");
  if (needs_drafts)
    text += right_alone ? ", and so is the scenario without drafts" : ", but right without drafts";
  if (right_alone || needs_drafts)
    return Cause{right_alone ? kBatchStateCause : kDraftsCause, text};
  return Cause{kUnknownCause, "It behaves as if " + text + "."};
}

}  // namespace nucert::harness::diagnose
