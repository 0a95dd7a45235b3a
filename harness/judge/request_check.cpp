#include "harness/judge/request_check.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "harness/judge/step_properties.h"
#include "harness/model/text.h"

namespace nucert::harness {
namespace {

using Kind = Reply::Kind;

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

class RequestCheck {
 public:
  RequestCheck(const Case& request, const Reply& reply, const Terms& terms)
      : request_(request), reply_(reply), terms_(terms) {}

  // Returns the failure, if there is one.
  std::optional<Failure> run() {
    const std::optional<Refusal> refusal = refusal_of(request_);
    valid_steps_ = refusal ? refusal->step : request_.generates() ? request_.tokens_due() : 1;
    if (refusal && !stops_before(refusal->step)) {
      if (reply_.kind != Kind::kError)
        return failure({Property::kValidation}, "an error, since " + refusal->why);
      if (!must_stop_before(refusal->step)) {
        reached.add(Property::kValidation);
        return std::nullopt;
      }
    }
    if (reply_.kind != Kind::kAnswer) return failure(suspects_of_no_answer(), "an answer");
    answered = !refusal;
    return request_.generates() ? check_loop() : check_single();
  }

  Properties reached;
  double worst_error = 0;
  bool answered = false;

 private:
  Failure failure(Properties suspects, std::string allowed, const std::string& where = "") const {
    return {.suspects = suspects,
            .symptom = reply_.kind,
            .allowed = where + std::move(allowed),
            .got = reply_text(request_, reply_)};
  }

  // The judge lasts until one is asked for another row.
  StepJudge& judge_for(std::size_t step) {
    if (!judge_ || request_.rows[step] != request_.rows[judged_step_]) {
      judge_ = std::make_unique<StepJudge>(request_.rows[step], request_.settings, request_.dtype,
                                           terms_);
      judged_step_ = step;
    }
    return *judge_;
  }

  Observation observe(std::span<const Id> tokens, std::size_t first_draw) const {
    if (request_.op == Op::kNucleus) return {Observation::Kind::kKept, tokens, {}};
    if (request_.seeded()) return {Observation::Kind::kSupport, tokens, {}};
    return {terms_.level == Level::kDistribution ? Observation::Kind::kSupport
                                                 : Observation::Kind::kDraws,
            tokens, std::span(request_.draws).subspan(first_draw, tokens.size())};
  }

  bool allows(std::size_t step, Id token) {
    return judge_for(step).fit(observe({&token, 1}, step)).allowed;
  }

  // Whether the answer ended with EOS before an invalid step was consumed.
  bool stops_before(std::size_t step) const {
    return request_.generates() && reply_.kind == Kind::kAnswer && !reply_.tokens.empty() &&
           reply_.tokens.size() <= step && reply_.tokens.back() == request_.eos_token_id;
  }

  // Whether some earlier step can give nothing but EOS. Trying every token suits short rows only.
  bool must_stop_before(std::size_t invalid_step) {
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

  // Where a cut may find that no prefix qualifies, or that every one does.
  bool top_p_is_extreme() const { return std::abs(request_.settings.top_p - 0.5) > 0.499; }

  // With no answer to look at, the suspects are whatever is special about the request.
  Properties suspects_of_no_answer() {
    if (reply_.kind == Kind::kHang) return {Property::kNoHang};
    Properties suspects = {reply_.kind == Kind::kCrash ? Property::kNoCrash
                                                       : Property::kValidReply};
    for (std::size_t step = 0; step < valid_steps_; ++step)
      suspects |= circumstances(request_.rows[step], request_.settings);
    suspects.add_if(Property::kNucleusMinimality, top_p_is_extreme());
    if (valid_steps_ > 0) {
      suspects.add_if(Property::kRoundingFallback,
                      std::any_of(request_.draws.begin(), request_.draws.end(),
                                  [&](double draw) { return is_near_one(judge_for(0), draw); }));
    }
    const auto rows = static_cast<std::int64_t>(request_.rows.size());
    suspects.add_if(Property::kLengthLimit,
                    request_.generates() && (request_.max_new_tokens != rows ||
                                             request_.tokens_due() != request_.rows.size()));
    return suspects;
  }

  std::optional<Failure> check_step(std::size_t step, const Observation& seen,
                                    const std::string& where) {
    StepJudge& judge = judge_for(step);
    const auto length = static_cast<Id>(request_.rows[step].size());
    const bool in_range = std::all_of(seen.tokens.begin(), seen.tokens.end(),
                                      [&](Id token) { return token >= 0 && token < length; });
    const Fit fit = in_range ? judge.fit(seen) : Fit{false, INFINITY};
    if (std::isfinite(fit.shift))
      worst_error = std::max(worst_error, static_cast<double>(fit.shift));
    if (fit.allowed) {
      reached |= properties_reached(judge, seen);
      return std::nullopt;
    }
    Properties suspects = suspects_of_wrong_answer(judge, seen, fit);
    if (!in_range) {
      suspects = (suspects - Properties{Property::kReferenceAgreement}) |
                 Properties{Property::kValidReply};
      suspects.add_if(Property::kNucleusMinimality, top_p_is_extreme());
    }
    suspects.add_if(Property::kDrawPerStep, step > 0);
    Failure wrong = failure(suspects, judge.allowed_text(seen), where);
    wrong.row_index = step;
    for (const Id token : seen.tokens) {
      if (const auto place = judge.row().place_of(token))
        wrong.answer_depth = std::max(wrong.answer_depth, *place + 1);
    }
    return wrong;
  }

  std::optional<Failure> check_single() {
    if (request_.op == Op::kNucleus) {
      std::vector<Id> sorted = reply_.tokens;
      std::sort(sorted.begin(), sorted.end());
      if (std::adjacent_find(sorted.begin(), sorted.end()) != sorted.end())
        return failure(suspects_of_no_answer(), "each ID once");
    } else if (reply_.tokens.size() != request_.tokens_due()) {
      return failure(suspects_of_no_answer(), std::to_string(request_.tokens_due()) + " tokens");
    }
    return check_step(0, observe(reply_.tokens, 0), "");
  }

  std::optional<Failure> check_loop() {
    const std::vector<Id>& tokens = reply_.tokens;
    const Id eos = request_.eos_token_id;
    const std::size_t due = request_.tokens_due();
    for (std::size_t step = 0; step < tokens.size(); ++step) {
      if (step > 0 && tokens[step - 1] == eos) {
        Properties suspects = {Property::kEosStop};
        suspects.add_if(Property::kLengthLimit, step == due);
        return failure(suspects, "nothing after the EOS token " + std::to_string(eos) +
                                     " of step " + std::to_string(step - 1));
      }
      if (step >= valid_steps_)
        return failure({Property::kLengthLimit}, "at most " + std::to_string(due) + " tokens");
      if (auto wrong = check_step(step, observe({&tokens[step], 1}, step),
                                  "at step " + std::to_string(step) + ", ")) {
        wrong->suspects.add_if(Property::kEosStop, allows(step, eos));
        return wrong;
      }
    }
    const bool ended_by_eos = !tokens.empty() && tokens.back() == eos;
    if (!ended_by_eos && tokens.size() < due) {
      const bool eos_was_next = tokens.size() < valid_steps_ && allows(tokens.size(), eos);
      Properties suspects = {Property::kEosStop};
      suspects.add_if(Property::kLengthLimit, !eos_was_next || tokens.size() + 1 == due);
      // Stopping one short of the limit says nothing about EOS, unless EOS was next.
      if (!eos_was_next && tokens.size() + 1 == due) suspects = {Property::kLengthLimit};
      return failure(suspects, std::to_string(due) +
                                   " tokens, or fewer that end with the EOS token " +
                                   std::to_string(eos));
    }
    reached.add_if(Property::kEosStop, ended_by_eos && tokens.size() < due);
    reached.add_if(Property::kLengthLimit, !ended_by_eos);
    reached.add_if(Property::kDrawPerStep,
                   tokens.size() > 1 && reached.has(Property::kReferenceAgreement));
    return std::nullopt;
  }

  const Case& request_;
  const Reply& reply_;
  const Terms& terms_;
  std::size_t valid_steps_ = 0;
  std::unique_ptr<StepJudge> judge_;
  std::size_t judged_step_ = 0;
};

}  // namespace

std::optional<Refusal> refusal_of(const Case& request) {
  if (auto why = reference::refusal(request.settings)) return Refusal{*why, 0};
  const std::size_t rows = request.generates() ? request.tokens_due() : 1;
  const std::size_t draws = request.seeded() ? 0 : request.tokens_due();
  for (std::size_t step = 0; step < std::max(rows, draws); ++step) {
    std::optional<std::string> why;
    if (step < rows) why = reference::refusal(request.rows[step], request.settings.input);
    if (!why && step < draws) why = reference::refusal(request.draws[step]);
    if (why) return Refusal{*why, request.generates() ? step : 0};
  }
  return std::nullopt;
}

RequestResult check_request(const Case& request, const Reply& reply, const Terms& terms) {
  RequestCheck check(request, reply, terms);
  std::optional<Failure> failure = check.run();
  return {std::move(failure), check.reached, check.worst_error, check.answered};
}

}  // namespace nucert::harness
