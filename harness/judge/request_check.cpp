#include "harness/judge/request_check.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "harness/judge/failed_step.h"
#include "harness/judge/log_probability.h"
#include "harness/judge/passed_step.h"
#include "harness/judge/returned_values.h"
#include "harness/judge/streams.h"
#include "harness/model/text.h"
#include "reference/plain.h"

namespace nucert::harness {
namespace {

using Kind = Reply::Kind;

// A loop's own tokens join its history, so a penalty may overflow only on the path that it takes.
bool may_overflow_later(const Case& request) {
  if (!request.generates() || !reference::reads_history(request.settings)) return false;
  const std::size_t steps = request.tokens_due();
  for (std::size_t step = 1; step < steps; ++step) {
    Settings worst = request.settings;
    worst.history.window = 0;
    worst.frequency_penalty *= static_cast<double>(step);
    for (std::size_t id = 0; id < request.rows[step].size(); ++id)
      worst.output_tokens.push_back(static_cast<Id>(id));
    if (!std::isfinite(worst.frequency_penalty) || reference::refusal(request.rows[step], worst))
      return true;
  }
  return false;
}

class RequestCheck {
 public:
  RequestCheck(const Exchange& exchange, TrialRecord& record)
      : exchange_(exchange),
        request_(*exchange.request),
        reply_(*exchange.reply),
        record_(record),
        terms_(record.terms) {
    if (reply_.ties_unseen) terms_.allowed.add(Departure::kAnyTie);
  }

  bool run() {
    const std::optional<Refusal> refusal = refusal_of(request_);
    valid_steps_ = refusal ? refusal->step : request_.generates() ? request_.tokens_due() : 1;
    const bool survived = reply_.kind == Kind::kAnswer || reply_.kind == Kind::kError;
    if (!(refusal && refusal->step == 0) && survived && may_overflow_later(request_)) {
      ++record_.result.too_loose;
      return false;
    }
    if (refusal && !stops_before(refusal->step)) {
      if (reply_.kind != Kind::kError) {
        fail(miss(Check::kRefusal), "an error, since " + refusal->why);
        return false;
      }
      if (!must_stop_before(refusal->step)) {
        record_.pass({Check::kRefusal});
        return false;
      }
    }
    if (reply_.kind != Kind::kAnswer) return fail_to_reply("an answer");
    if (!(request_.generates() ? check_loop() : check_single())) return false;
    // Credit comes last, so that a request with a failure that stands earns none.

    record_.result.reached |= passed_.result.reached;
    record_.result.cells.insert(record_.result.cells.end(), passed_.result.cells.begin(),
                                passed_.result.cells.end());
    record_.result.everyday_nucleus |= passed_.result.everyday_nucleus;
    if (passed_.result.reached.empty()) ++record_.result.too_loose;
    if (!refusal && excuse_ == Excuse::Kind::kNone && valid_steps_ > 0 &&
        request_.settings.top_p == kHalvedTopP && hides_strict_threshold(terms_) &&
        request_.rows.front() == request_.rows.back())
      record_.result.halved.add(count_halved(judge_for(0), request_, reply_));
    return !refusal;
  }

 private:
  Miss miss(Check check) const { return record_.miss(check, exchange_); }

  // Each check returns whether the next may go on, which it may after a failure that is excused.
  bool fail(Failure failure) {
    excuse_ = record_.add(std::move(failure));
    return excuse_ != Excuse::Kind::kNone;
  }

  bool fail(const Miss& missed, std::string allowed) {
    return fail(
        record_.failure(missed, exchange_, std::move(allowed), reply_text(request_, reply_)));
  }

  // With no answer to look at, the suspects are whatever is special about the request.
  bool fail_to_reply(std::string allowed) {
    Miss missed = miss(Check::kReply);
    missed.rows = std::span(request_.rows).first(valid_steps_);
    missed.draw_near_one = valid_steps_ > 0 && std::any_of(request_.draws.begin(),
                                                           request_.draws.end(), [&](double draw) {
                                                             return is_near_one(judge_for(0), draw);
                                                           });
    Failure failure =
        record_.failure(missed, exchange_, std::move(allowed), reply_text(request_, reply_));
    if (valid_steps_ > 0) failure.cell = cell_of(judge_for(0));
    fail(std::move(failure));
    return false;
  }

  // The judge lasts until one is asked for another row, or another history.
  StepJudge& judge_for(std::size_t step) {
    const bool history_grows = request_.generates() && reference::reads_history(request_.settings);
    if (!judge_ || (step != judged_step_ &&
                    (history_grows || request_.rows[step] != request_.rows[judged_step_]))) {
      const auto made =
          std::span(reply_.tokens).first(history_grows ? std::min(step, reply_.tokens.size()) : 0);
      judge_ = std::make_unique<StepJudge>(request_.rows[step], request_.settings_after(made),
                                           request_.dtype, terms_);
      credited_ = false;
    }
    judged_step_ = step;
    return *judge_;
  }

  Observation observe(std::span<const Id> tokens, std::size_t first_draw) const {
    if (request_.op == Op::kNucleus) return {Observation::Kind::kKept, tokens, {}};
    if (request_.seeded()) return {Observation::Kind::kSupport, tokens, {}, random_tokens_};
    const auto draws = std::span(request_.draws).subspan(first_draw, tokens.size());
    if (terms_.level != Level::kDistribution) return {Observation::Kind::kDraws, tokens, draws};
    return {Observation::Kind::kSupport, tokens, draws, random_tokens_};
  }

  bool allows(std::size_t step, Id token) {
    return judge_for(step).allows(observe({&token, 1}, step));
  }

  // Whether the answer ended with EOS before an invalid step was consumed.
  bool stops_before(std::size_t step) const {
    return request_.generates() && reply_.kind == Kind::kAnswer && !reply_.tokens.empty() &&
           reply_.tokens.size() <= step && reply_.tokens.back() == request_.eos_token_id;
  }

  // Whether some earlier step can give nothing but EOS. Trying every token suits short rows only.
  bool must_stop_before(std::size_t invalid_step) {
    // An error does not say which tokens came, and with penalties later steps depend on those.
    if (reference::reads_history(request_.settings))
      invalid_step = std::min<std::size_t>(invalid_step, 1);
    for (std::size_t step = 0; step < invalid_step; ++step) {
      const std::vector<Id>& ranking = judge_for(step).row().ranking;
      const auto other = [&](Id token) {
        return token != request_.eos_token_id && allows(step, token);
      };
      if (allows(step, request_.eos_token_id) && ranking.size() < kLongRow &&
          std::none_of(ranking.begin(), ranking.end(), other))
        return true;
    }
    return false;
  }

  std::string where(std::size_t step) const {
    return request_.generates() ? "at step " + std::to_string(step) + ", " : "";
  }

  bool check_step(std::size_t step, const Observation& seen) {
    StepJudge& judge = judge_for(step);
    const auto length = static_cast<Id>(request_.rows[step].size());
    const bool in_range = std::all_of(seen.tokens.begin(), seen.tokens.end(),
                                      [&](Id token) { return token >= 0 && token < length; });
    const Fit fit = in_range ? judge.fit(seen) : Fit{false, INFINITY};
    double& worst_error = record_.result.worst_error;
    if (std::isfinite(fit.shift))
      worst_error = std::max(worst_error, static_cast<double>(fit.shift));
    step_is_right_ = fit.allowed;
    // Waived mistakes are tried on all the steps of a request at once.
    if (!fit.allowed && !steps_explained_) {
      if (!fail(wrong_step(step, seen, fit, in_range))) return false;
      steps_explained_ = excuse_ == Excuse::Kind::kMistake;
    }
    credit(judge, seen, fit);
    return true;
  }

  Failure wrong_step(std::size_t step, const Observation& seen, Fit fit, bool in_range) {
    StepJudge& judge = judge_for(step);
    FailedStep failed(judge, seen, fit);
    Miss missed = miss(Check::kStep);
    missed.step = &failed;
    missed.rows = std::span(request_.rows).subspan(step, 1);
    missed.loop_step = step;
    missed.outside_row = !in_range;
    const auto failing = failed.failing_draws();
    missed.draw_near_one =
        !failing.empty() && std::all_of(failing.begin(), failing.end(),
                                        [&](double draw) { return is_near_one(judge, draw); });
    missed.eos_possible = request_.generates() && allows(step, request_.eos_token_id);
    const bool is_kept_set = seen.kind == Observation::Kind::kKept;
    Failure wrong = record_.failure(
        missed, exchange_, where(step) + judge.allowed_text(seen),
        is_kept_set ? "ids " + list_text(seen.tokens) : reply_text(request_, reply_));
    if (is_kept_set) {
      wrong.got += difference_text(
          reference::PlainStep<double>(judge.given(), judge.settings()).nucleus(), seen.tokens);
    }
    if (seen.kind == Observation::Kind::kSupport && seen.tokens.size() > kLongestWholeList) {
      const auto least = std::ranges::max_element(seen.tokens, {}, [&](Id token) {
        return judge.row().place_of(token).value_or(SIZE_MAX);
      });
      wrong.got += ", of which the least likely is " + std::to_string(*least) + ", at index " +
                   std::to_string(least - seen.tokens.begin());
    }
    wrong.cell = cell_of(judge);
    for (const Id token : seen.tokens) {
      if (const auto place = judge.row().place_of(token))
        wrong.answer_depth = std::max(wrong.answer_depth, *place + 1);
    }
    return wrong;
  }

  void credit(StepJudge& judge, const Observation& seen, Fit fit) {
    // The steps of a stream are all alike, and the first speaks for them all.
    if (std::exchange(credited_, true) && random_tokens_ > 0 && request_.generates()) return;
    PassedStep step(judge, seen);
    if (!step.shows_anything()) return;
    passed_.pass({Check::kStep, &step});
    if (request_.layout != Layout::kContiguous) passed_.pass({Check::kView});
    passed_.result.everyday_nucleus |=
        is_everyday_top_p(judge.settings().top_p) && step.sizes.least > 1;
    if (const std::optional<Cell> cell = cell_of(judge)) {
      const Mass tolerance =
          terms_.level == Level::kExact ? 0 : judge.readings().front().cut_tolerance();
      passed_.result.cells.push_back(
          {*cell, static_cast<double>(tolerance), static_cast<double>(fit.shift)});
    }
  }

  // The tokens from `first` on, which are those of one step.
  bool check_logprobs(std::size_t step, std::size_t first, std::size_t count) {
    if (!request_.settings.logprobs || reply_.logprobs.size() != reply_.tokens.size() ||
        reply_.logprobs.empty())
      return true;
    // The contract gives no value to a token that it does not allow.
    if (!step_is_right_) {
      passed_.pass({Check::kLogProbability});
      return true;
    }
    return record_numbers(
        Check::kLogProbability, step,
        check_log_probabilities(judge_for(step), std::span(reply_.tokens).subspan(first, count),
                                std::span(reply_.logprobs).subspan(first, count),
                                reply_.kept && !request_.generates() ? &*reply_.kept : nullptr));
  }

  bool record_numbers(Check check, std::size_t step, const NumbersResult& result) {
    if (result.mismatch) {
      Miss missed = miss(check);
      missed.rows = std::span(request_.rows).subspan(step, 1);
      missed.loop_step = step;
      return fail(record_.failure(missed, exchange_, where(step) + result.mismatch->allowed,
                                  result.mismatch->got));
    }
    if (result.sharp) passed_.pass({check});
    return true;
  }

  bool check_lists() {
    return !request_.settings.logprobs ||
           std::ranges::all_of(reply_.listed, [&](const ListedLogprobs& listed) {
             return record_numbers(Check::kLogProbability, 0,
                                   check_listed_logprobs(judge_for(0), listed));
           });
  }

  bool check_values(std::span<const Id> kept) {
    return !reply_.returned ||
           record_numbers(Check::kValues, 0,
                          check_returned_values(judge_for(0), *reply_.returned, kept));
  }

  bool check_logprob_count() {
    const bool optional =
        reply_.logprobs.empty() && (terms_.subject.logprobs_optional || !reply_.listed.empty());
    if (!request_.settings.logprobs || optional || reply_.logprobs.size() == reply_.tokens.size())
      return true;
    return fail(record_.failure(miss(Check::kLogProbability), exchange_,
                                "one log-probability for each token",
                                std::to_string(reply_.logprobs.size()) + " for " +
                                    std::to_string(reply_.tokens.size()) + " tokens"));
  }

  bool check_kept(std::vector<Id> ids) {
    std::sort(ids.begin(), ids.end());
    if (std::adjacent_find(ids.begin(), ids.end()) != ids.end())
      return fail_to_reply("each ID once");
    if (reply_.returned) ids = with_vanished(judge_for(0), *reply_.returned, std::move(ids));
    if (!check_step(0, {Observation::Kind::kKept, ids, {}})) return false;
    const auto is_kept = [&](Id token) {
      return std::binary_search(ids.begin(), ids.end(), token);
    };
    if (!std::ranges::all_of(reply_.tokens, is_kept))
      return fail_to_reply("tokens from the set that it says it kept, " + list_text(ids));
    return check_values(ids) && check_extremes();
  }

  bool check_extremes() {
    return std::ranges::all_of(reply_.extremes, [&](const ExtremeNoise& extreme) {
      const Observation seen{Observation::Kind::kSupport, {&extreme.token, 1}, {}};
      if (!judge_for(0).allows(seen)) {
        return fail(record_.failure(miss(Check::kExtremeNoise), exchange_,
                                    judge_for(0).allowed_text(seen), extreme.what));
      }
      passed_.pass({Check::kExtremeNoise});
      return true;
    });
  }

  bool check_single() {
    if (request_.op == Op::kNucleus) return check_kept(reply_.tokens);
    if (reply_.tokens.size() != request_.tokens_due())
      return fail_to_reply(std::to_string(request_.tokens_due()) + " tokens");
    return (!reply_.kept || check_kept(*reply_.kept)) && check_step(0, observe(reply_.tokens, 0)) &&
           check_logprob_count() && check_logprobs(0, 0, reply_.tokens.size()) && check_lists();
  }

  bool check_loop() {
    const std::vector<Id>& tokens = reply_.tokens;
    const Id eos = request_.eos_token_id;
    const std::size_t due = request_.tokens_due();
    bool steps_differ = false;
    if (!check_logprob_count()) return false;
    for (std::size_t step = 0; step < tokens.size(); ++step) {
      if (step > 0 && tokens[step - 1] == eos) {
        Miss missed = miss(Check::kStopAtEos);
        missed.beside_limit = step == due;
        if (!fail(missed, "nothing after the EOS token " + std::to_string(eos) + " of step " +
                              std::to_string(step - 1)))
          return false;
      }
      if (step >= valid_steps_)
        return fail(miss(Check::kStopAtLimit), "at most " + std::to_string(due) + " tokens");
      if (!check_step(step, observe({&tokens[step], 1}, step)) || !check_logprobs(step, step, 1))
        return false;
      steps_differ = steps_differ || (step > 0 && !allows(step, tokens.front()));
    }
    const bool ended_by_eos = !tokens.empty() && tokens.back() == eos;
    if (!ended_by_eos && tokens.size() < due) {
      Miss missed = miss(Check::kEarlyStop);
      missed.eos_possible = tokens.size() < valid_steps_ && allows(tokens.size(), eos);
      missed.beside_limit = tokens.size() + 1 == due;
      if (!fail(missed, std::to_string(due) + " tokens, or fewer that end with the EOS token " +
                            std::to_string(eos)))
        return false;
    }
    if (steps_differ) passed_.pass({Check::kLaterSteps});
    if (ended_by_eos && tokens.size() < due) passed_.pass({Check::kStopAtEos});
    if (!ended_by_eos) passed_.pass({Check::kStopAtLimit});
    return true;
  }

  const Exchange& exchange_;
  const Case& request_;
  const Reply& reply_;
  TrialRecord& record_;
  Terms terms_;
  TrialRecord passed_ = record_.blank();
  std::size_t random_tokens_ = asks_for_stream(request_) ? request_.tokens_due() : 0;
  std::size_t valid_steps_ = 0;
  std::unique_ptr<StepJudge> judge_;
  Excuse::Kind excuse_ = Excuse::Kind::kNone;  // Of the last failure.
  bool step_is_right_ = true;
  bool steps_explained_ = false;
  std::size_t judged_step_ = 0;
  bool credited_ = false;
};

}  // namespace

std::string reply_text(const Case& request, const Reply& reply) {
  switch (reply.kind) {
    case Kind::kAnswer:
      return (request.op == Op::kNucleus ? "ids " : "tokens ") + list_text(reply.tokens);
    case Kind::kError:
      return "an error: " + reply.why;
    case Kind::kMalformed:
      return "a malformed reply: " + reply.why;
    case Kind::kCrash:
      return "a crash: " + reply.why;
    default:
      return "no reply: " + reply.why;
  }
}

std::optional<Refusal> refusal_of(const Case& request) {
  if (!request.is_for_sampler()) return std::nullopt;  // None that is invalid is ever sent.
  if (auto why = reference::refusal(request.settings)) return Refusal{*why, 0};
  const std::size_t rows = request.generates() ? request.tokens_due() : 1;
  const std::size_t draws = request.seeded() ? 0 : request.tokens_due();
  for (std::size_t step = 0; step < std::max(rows, draws); ++step) {
    std::optional<std::string> why;
    if (step < rows) why = reference::refusal(request.rows[step], request.settings);
    if (!why && step < draws) why = reference::refusal(request.draws[step]);
    if (why) return Refusal{*why, request.generates() ? step : 0};
  }
  return std::nullopt;
}

bool may_be_refused(const Case& request, const Terms& terms) {
  const Settings& settings = request.settings;
  if (settings.greedy()) return !terms.has(Feature::kGreedy);
  if (terms.level == Level::kExact || settings.input != Input::kLogits) return false;
  const double limit = largest(terms.subject.arithmetic_for(request.dtype)) * settings.temperature;
  const auto overflows = [&](double logit) {
    return std::isfinite(logit) && std::abs(logit) > limit;
  };
  return settings.temperature < 1 &&
         (limit < 1 || std::ranges::any_of(request.rows, [&](const Values& row) {
            return std::ranges::any_of(row, overflows);
          }));
}

bool check_request(const Exchange& exchange, TrialRecord& record) {
  return RequestCheck(exchange, record).run();
}

}  // namespace nucert::harness
