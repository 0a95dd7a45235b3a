#include "harness/judge/assessment.h"

#include <algorithm>
#include <list>

#include "harness/judge/comparisons.h"
#include "harness/judge/request_check.h"
#include "harness/judge/scenario_check.h"
#include "harness/judge/streams.h"

namespace nucert::harness {
namespace {

using Kind = Reply::Kind;

class TrialCheck {
 public:
  TrialCheck(TrialRecord record, std::size_t cases) : record_(std::move(record)), cases_(cases) {}

  void check(const Case& request, const Reply& reply, std::size_t case_index) {
    const Exchange exchange{&request, &reply, case_index};
    if (is_rightly_declined(request, reply)) {
      ++record_.result.too_loose;
    } else if (reply.kind == Kind::kUnsupported) {
      ++record_.result.unsupported;
    } else {
      check_body(exchange);
    }
    for (std::vector<Failure>* failures : {&record_.result.failures, &record_.result.excused}) {
      for (Failure& failure : *failures) {
        if (failure.case_index == case_index) failure.error_output = reply.error_output;
      }
    }
  }

  Assessment finish() {
    const Properties by_single_steps = record_.result.reached;
    if (record_.has_wrong_answer()) return std::move(record_.result);
    compare_answers(answered_, record_);
    if (!record_.has_wrong_answer()) compare_seeded_requests(scenarios_, record_);
    if (!record_.has_wrong_answer()) check_streams(answered_, record_);
    // Answers that are wrong together prove nothing one by one.
    if (record_.has_wrong_answer()) record_.result.reached = {};
    // Answers that show nothing one by one may still show something together.
    if (record_.result.reached != by_single_steps) record_.result.too_loose = 0;
    return std::move(record_.result);
  }

 private:
  void check_body(const Exchange& exchange) {
    switch (exchange.request->body()) {
      case Body::kRow:
      case Body::kLoop:
        return check_member(exchange);
      case Body::kBatch:
        return check_batch(exchange);
      case Body::kScenario:
        check_observations(exchange);
        if (check_scenario(exchange, cases_, record_)) scenarios_.push_back(exchange);
        return;
    }
  }

  // Only a subject with the feature validation has promised anything for an invalid row.
  bool is_beyond_its_promises(const Case& member) const {
    return !record_.terms.has(Feature::kValidation) && refusal_of(member);
  }

  // One row may cost a whole batch its answer, but must not take the subject down.
  bool is_rightly_declined(const Case& request, const Reply& reply) const {
    if (reply.kind == Kind::kAnswer || reply.needs_restart() || !request.is_for_sampler())
      return false;
    return std::ranges::any_of(request.members(), [&](const Case& member) {
      return (request.op == Op::kBatch && is_beyond_its_promises(member)) ||
             (reply.kind != Kind::kMalformed && !refusal_of(member) &&
              may_be_refused(member, record_.terms));
    });
  }

  // What an adapter observed is judged apart from the answer.
  void check_observations(const Exchange& exchange) {
    const Reply& reply = *exchange.reply;
    const auto check = [&](Check what, bool held, const char* allowed, const std::string& got) {
      if (held) return record_.pass({what});
      Miss missed = record_.miss(what, exchange);
      missed.symptom = Kind::kAnswer;
      record_.add(record_.failure(missed, exchange, allowed, got));
    };
    if (reply.input_changed && !record_.terms.departures().has(Departure::kInPlace))
      check(Check::kInputs, !*reply.input_changed, "inputs left as they were",
            "a write to an input");
    if (reply.read_past_end)
      check(Check::kReads, !*reply.read_past_end, "reads within each input",
            "a read past the end of an input");
    if (reply.draws_used && exchange.request->seeded() && reply.kind == Kind::kAnswer) {
      check(Check::kDrawCount, *reply.draws_used == static_cast<std::int64_t>(reply.tokens.size()),
            "one draw for each token",
            std::to_string(*reply.draws_used) + " draws for " +
                std::to_string(reply.tokens.size()) + " tokens");
    }
  }

  // The request that the subject took it for, if a departure lets it take it for another.
  const Case* as_taken(Exchange exchange) {
    const Case* const asked = exchange.request;
    if (!record_.terms.may_take_for_greedy(asked->settings)) return asked;
    // Among ties one answer may fit either way. It is then taken as it was asked, unless it is a
    // stream of one token, which only greedy decoding would give.
    const bool one_token = asks_for_stream(*asked) && is_constant(exchange.reply->tokens);
    TrialRecord scratch = record_.blank();
    if (!one_token && check_request(exchange, scratch)) return asked;
    exchange.request = &greedy_.emplace_back(*asked);
    greedy_.back().settings.temperature = 0;
    return check_request(exchange, scratch) ? exchange.request : asked;
  }

  void check_member(Exchange exchange) {
    if (exchange.reply->kind == Kind::kUnsupported) {
      ++record_.result.unsupported;
      return;
    }
    check_observations(exchange);
    exchange.request = as_taken(exchange);
    const std::size_t excused_before = record_.result.excused.size();
    if (!check_request(exchange, record_)) return;
    exchange.excused = std::ranges::any_of(
        std::span(record_.result.excused).subspan(excused_before),
        [](const Failure& failure) { return !kNumberChecks.has(failure.check); });
    answered_.push_back(exchange);
  }

  void check_batch(const Exchange& whole) {
    const std::vector<Case>& requests = whole.request->requests;
    const Reply& reply = *whole.reply;
    if (reply.kind != Kind::kAnswer || reply.replies.size() != requests.size()) {
      // Charged through a valid row, since even an invalid one must fail alone.
      const auto valid = std::find_if(requests.begin(), requests.end(),
                                      [](const Case& member) { return !refusal_of(member); });
      const Reply miscounted =
          Reply::failure(Kind::kMalformed, std::to_string(reply.replies.size()) + " replies to " +
                                               std::to_string(requests.size()) + " requests");
      check_member({valid == requests.end() ? &requests.front() : &*valid,
                    reply.kind == Kind::kAnswer ? &miscounted : &reply, whole.case_index, 0});
      return;
    }
    check_observations(whole);
    // A batch with an invalid row may be refused row by row too.
    const bool spoiled =
        std::ranges::any_of(requests, [&](const Case& one) { return is_beyond_its_promises(one); });
    for (std::size_t row = 0; row < requests.size(); ++row) {
      const Reply& own = reply.replies[row];
      if (spoiled && (own.kind == Kind::kError || refusal_of(requests[row]))) continue;
      if (!is_rightly_declined(requests[row], own))
        check_member({&requests[row], &own, whole.case_index, row});
    }
  }

  TrialRecord record_;
  std::size_t cases_;
  std::vector<Exchange> answered_;
  std::vector<Exchange> scenarios_;
  std::list<Case> greedy_;
};

}  // namespace

Assessment assess(const Trial& trial, std::span<const Reply> replies, const Terms& terms,
                  const PropertyTable& properties, const Excuser& excuser) {
  TrialCheck check({terms, properties,
                    [&](const Failure& failure) {
                      return excuser ? excuser({trial, replies, failure}) : Excuse();
                    }},
                   trial.size());
  for (std::size_t i = 0; i < replies.size(); ++i) check.check(trial[i], replies[i], i);
  return check.finish();
}

}  // namespace nucert::harness
