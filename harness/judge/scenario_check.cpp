#include "harness/judge/scenario_check.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "harness/judge/request_check.h"
#include "harness/judge/scenario_steps.h"
#include "harness/judge/streams.h"
#include "harness/model/scenario_rules.h"
#include "reference/plain.h"

namespace nucert::harness {
namespace {

using reference::Mask;

// One request of a scenario, token by token. Each check returns whether the next may go on.
class DecodingCheck {
 public:
  DecodingCheck(const Exchange& whole, std::size_t index, TrialRecord& record)
      : whole_(whole),
        scenario_(*whole.request),
        index_(index),
        request_(scenario_.scenario.requests[index]),
        reply_(whole.reply->replies[index]),
        tokens_(reply_.tokens),
        record_(record) {}

  bool run() {
    if (!check_form()) return false;
    for (std::size_t at = 0; at < tokens_.size(); ++at) {
      if (!check_not_over(at) || !check_token(at)) return false;
      // An excused token may be outside the row, and then the next row is unknown.
      if (tokens_[at] < 0 || tokens_[at] >= std::ssize(scenario_.rows.front())) return true;
    }
    return check_end();
  }

 private:
  bool fail(Check check, std::optional<std::size_t> at, std::string allowed, std::string got) {
    const InScenario place{scenario_.scenario, index_, tokens_.first(at.value_or(0)),
                           at.has_value()};
    const Exchange exchange{&scenario_, &reply_, whole_.case_index, {}, false, &place};
    Miss missed = record_.miss(check, exchange);
    missed.beside_limit =
        check == Check::kEarlyStop && std::ssize(tokens_) + 1 == request_.max_new_tokens;
    return record_.add(record_.failure(missed, exchange, std::move(allowed), std::move(got))) !=
           Excuse::Kind::kNone;
  }

  bool check_form() {
    const bool optional = reply_.logprobs.empty() && record_.terms.subject.logprobs_optional;
    return !request_.settings.logprobs || optional || reply_.logprobs.size() == tokens_.size() ||
           fail(Check::kLogProbability, {}, "one log-probability for each token",
                std::to_string(reply_.logprobs.size()) + " for " + std::to_string(tokens_.size()) +
                    " tokens");
  }

  bool check_not_over(std::size_t at) {
    if (!request_.is_over(tokens_.first(at))) return true;
    const bool stopped = request_.constraints.stops_at(tokens_[at - 1]);
    return fail(stopped ? Check::kStopAtEos : Check::kStopAtLimit, at,
                stopped ? "nothing more, since it stops at token " + std::to_string(tokens_[at - 1])
                        : "nothing more, since that is max_new_tokens",
                "tokens " + list_text(tokens_.subspan(at)));
  }

  bool check_end() {
    if (tokens_.empty() || !request_.is_over(tokens_)) {
      return scenario_.scenario.has({Event::Kind::kRemove, index_}) ||
             fail(Check::kEarlyStop, tokens_.size(),
                  "another token, since it has met neither a stop token nor max_new_tokens",
                  "none");
    }
    if (!request_.constraints.stops_at(tokens_.back())) record_.pass({Check::kStopAtLimit});
    if (std::ssize(tokens_) < request_.max_new_tokens) record_.pass({Check::kStopAtEos});
    return true;
  }

  Mask mask_on(Id token, std::size_t at) const {
    const std::span<const Id> earlier = tokens_.first(at);
    return reference::mask_on(token, request_.constraints, request_.last_token(earlier), earlier);
  }

  bool check_token(std::size_t at) {
    const Id token = tokens_[at];
    if (const Mask mask = mask_on(token, at); mask != Mask::kNone) {
      const char* const by = mask == Mask::kMinTokens ? "min_tokens"
                             : mask == Mask::kBadWord ? "a bad word"
                                                      : "its grammar";
      return fail(mask == Mask::kMinTokens ? Check::kHeldBack : Check::kMasked, at,
                  "no token that is masked",
                  "token " + std::to_string(token) + ", which " + by + " masks");
    }
    Case step = step_after(scenario_, request_, tokens_.first(at));
    // A penalty may overflow on the path that was taken, and the contract then has no answer.
    if (refusal_of(step)) return true;
    Reply answer = Reply::answer({token});
    if (reply_.logprobs.size() == tokens_.size()) answer.logprobs = {reply_.logprobs[at]};
    if (answer.logprobs.empty()) step.settings.logprobs.reset();
    const std::uint64_t logprob =
        answer.logprobs.empty() ? 0 : std::bit_cast<std::uint64_t>(answer.logprobs[0]);
    const Values& given =
        reference::entry_after(scenario_.rows, request_.last_token(tokens_.first(at)));
    if (!judged_.emplace(&given, step.rows.front(), step.settings.output_tokens, token, logprob)
             .second)
      return true;
    if (step.rows.front() == given) return check_step(step, answer, at);

    credit_masks(given, step.settings, at);
    if (step.settings.logprobs != Point::kRaw) return check_step(step, answer, at);
    // Raw log-probabilities are the model's own, from before any mask.
    Case raw = step;
    raw.rows = {given};
    raw.settings = reference::up_to_logprobs(step.settings);
    std::swap(raw.settings.logprobs, step.settings.logprobs);
    return check_step(step, answer, at) && check_step(raw, answer, at);
  }

  bool check_step(const Case& step, const Reply& answer, std::size_t at) {
    const InScenario place{scenario_.scenario, index_, tokens_.first(at), true};
    const std::size_t standing = record_.result.failures.size();
    check_request({&step, &answer, whole_.case_index, {}, false, &place}, record_);
    return record_.result.failures.size() == standing;
  }

  // A position tests the masks if an engine without them could only have given a masked token.
  void credit_masks(const Values& given, const Settings& settings, std::size_t at) {
    if (reference::refusal(given, settings)) return;
    const auto is_masked = [&](Id token) { return mask_on(token, at) > Mask::kMinTokens; };
    if (std::ranges::all_of(reference::PlainStep<double>(given, settings).nucleus(), is_masked))
      record_.pass({Check::kMasked});
  }

  const Exchange& whole_;
  const Case& scenario_;
  std::size_t index_;
  const ScenarioRequest& request_;
  const Reply& reply_;
  std::span<const Id> tokens_;
  TrialRecord& record_;
  // A long request gives the same answer to the same question many times.
  std::set<std::tuple<const Values*, Values, std::vector<Id>, Id, std::uint64_t>> judged_;
};

// Every request is valid, so an error in any of them fails.
bool check_reply_form(const Exchange& whole, TrialRecord& record) {
  const Scenario& scenario = whole.request->scenario;
  const std::vector<Reply>& replies = whole.reply->replies;
  const Reply* wrong = whole.reply;
  const Reply miscounted = Reply::failure(
      Reply::Kind::kMalformed, std::to_string(replies.size()) + " replies to " +
                                   std::to_string(scenario.requests.size()) + " requests");
  if (wrong->kind == Reply::Kind::kAnswer) {
    const auto refused = std::ranges::find_if(
        replies, [](const Reply& one) { return one.kind != Reply::Kind::kAnswer; });
    if (replies.size() == scenario.requests.size() && refused == replies.end()) return true;
    wrong = refused == replies.end() ? &miscounted : &*refused;
  }
  if (wrong->kind == Reply::Kind::kUnsupported) {
    ++record.result.unsupported;
    return false;
  }
  const InScenario place{scenario, 0};
  const Exchange exchange{whole.request, wrong, whole.case_index, {}, false, &place};
  record.add(record.failure(record.miss(Check::kReply, exchange), exchange, "an answer",
                            reply_text(*whole.request, *wrong)));
  return false;
}

// Returns how many draws stand behind the test of frequencies.
std::uint64_t check_counts(const Exchange& whole, std::size_t cases, TrialRecord& record) {
  const Case& scenario = *whole.request;
  const Pools pools(scenario, *whole.reply);
  std::deque<InScenario> places;
  std::vector<Exchange> streams;
  for (const Pool& pool : pools.all()) {
    if (!asks_for_stream(pool.question) || refusal_of(pool.question) ||
        record.terms.may_take_for_greedy(pool.question.settings))
      continue;
    places.push_back({scenario.scenario, pool.request});
    Exchange stream{&pool.question, &pool.answer, whole.case_index, {}, false, &places.back()};
    // Each token has been judged. Together they may show what one alone cannot, and earn credit.
    TrialRecord together = record.blank();
    stream.excused = !check_request(stream, together);
    record.result.reached |= together.result.reached;
    record.result.everyday_nucleus |= together.result.everyday_nucleus;
    streams.push_back(stream);
  }
  const std::uint64_t& draws =
      record.result.draws.at(static_cast<std::size_t>(Property::kFrequencies));
  const std::uint64_t before = draws;
  check_streams(streams, record, cases * scenario.tokens_due());
  return draws - before;
}

struct Decoded {
  const Exchange* whole;
  std::size_t index;

  const Scenario& scenario() const { return whole->request->scenario; }
  const ScenarioRequest& request() const { return scenario().requests[index]; }
  std::span<const Id> tokens() const { return whole->reply->replies[index].tokens; }
  bool may_meet_a_tie() const {
    const auto has_tie = [](Values row) {
      std::erase(row, -INFINITY);
      std::ranges::sort(row);
      return std::ranges::adjacent_find(row) != row.end();
    };
    const Settings& settings = request().settings;
    return reference::reads_history(settings) || !settings.logit_bias.empty() ||
           std::ranges::any_of(whole->request->rows, has_tie) ||
           std::ranges::any_of(scenario().draft_rows, has_tie);
  }
  bool is_twin_of(const Decoded& other) const {
    return request().seed == other.request().seed && request() == other.request() &&
           whole->request->dtype == other.whole->request->dtype &&
           whole->request->rows == other.whole->request->rows &&
           scenario().draft_tokens == other.scenario().draft_tokens &&
           scenario().draft_rows == other.scenario().draft_rows;
  }
};

// Returns false if they differ, and that is not excused. One may have been cut short.
bool compare_twins(Decoded first, Decoded second, TrialRecord& record) {
  const std::size_t both = std::min(first.tokens().size(), second.tokens().size());
  if (std::ranges::equal(first.tokens().first(both), second.tokens().first(both))) {
    if (both > 1 && !first.request().settings.greedy()) record.pass({Check::kSameSeed});
    return true;
  }
  // The one that had company is the likelier to be wrong.
  if (!has_company(second.scenario())) std::swap(first, second);
  const InScenario place{second.scenario(), second.index};
  Exchange exchange = *second.whole;
  exchange.in_scenario = &place;
  const std::string where =
      first.whole == second.whole ? "" : " of case " + std::to_string(first.whole->case_index + 1);
  Failure failure =
      record.failure(record.miss(Check::kSameSeed, exchange), exchange,
                     "the tokens " + list_text(first.tokens()) + " of " +
                         request_name(first.index) + where + ", which is the same request",
                     "tokens " + list_text(second.tokens()));
  failure.across_cases = true;
  return record.add(std::move(failure)) != Excuse::Kind::kNone;
}

}  // namespace

bool check_scenario(const Exchange& whole, std::size_t cases, TrialRecord& record) {
  if (!check_reply_form(whole, record)) return false;
  const Scenario& scenario = whole.request->scenario;
  const std::size_t too_loose = record.result.too_loose;
  std::size_t with_tokens = 0;
  std::size_t longest = 0;
  for (std::size_t index = 0; index < scenario.requests.size(); ++index) {
    if (!DecodingCheck(whole, index, record).run()) return false;
    with_tokens += whole.reply->replies[index].tokens.empty() ? 0 : 1;
    longest = std::max(longest, whole.reply->replies[index].tokens.size());
  }
  const std::uint64_t draws = check_counts(whole, cases, record);
  if (record.has_wrong_answer()) return false;
  // One token may show nothing, but any that were given show where the request ended.
  record.result.too_loose = too_loose + (with_tokens == 0 ? 1 : 0);
  if (with_tokens > 1) record.pass({Check::kAmongOthers});
  if (longest > 1 && scenario.draft_tokens > 0) record.pass(Check::kDrafted, draws);
  return true;
}

void compare_seeded_requests(std::span<const Exchange> scenarios, TrialRecord& record) {
  if (record.terms.departures().has(Departure::kSharedGenerator)) return;
  const bool unstable = record.terms.departures().has(Departure::kUnstableTies);
  std::vector<Decoded> earlier;
  for (const Exchange& whole : scenarios) {
    for (Decoded one{&whole, 0}; one.index < whole.reply->replies.size(); ++one.index) {
      if (!one.request().seed || (unstable && one.may_meet_a_tie())) continue;
      for (const Decoded& other : earlier) {
        if (one.is_twin_of(other) && !compare_twins(other, one, record)) return;
      }
      earlier.push_back(one);
    }
  }
}

}  // namespace nucert::harness
