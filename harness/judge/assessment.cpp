#include "harness/judge/assessment.h"

#include <algorithm>

#include "harness/judge/request_check.h"
#include "harness/judge/streams.h"

namespace nucert::harness {
namespace {

using Kind = Reply::Kind;

class TrialCheck {
 public:
  explicit TrialCheck(const Terms& terms) : terms_(terms) {}

  void check(const Case& request, const Reply& reply, std::size_t case_index) {
    case_index_ = case_index;
    const std::size_t failures_before = result_.failures.size();
    if (request.op == Op::kBatch) {
      check_batch(request, reply);
    } else {
      check_member(request, reply, std::nullopt);
    }
    for (std::size_t i = failures_before; i < result_.failures.size(); ++i)
      result_.failures[i].error_output = reply.error_output;
  }

  Assessment finish() {
    if (result_.failures.empty()) check_streams(streams_, terms_, result_);
    // Where every row is long, its length explains nothing.
    if (terms_.subject.least_vocab >= kLongRow) {
      for (Failure& failure : result_.failures)
        failure.suspects = failure.suspects - Properties{Property::kLongRows};
    }
    if (result_.reached.has(Property::kReferenceAgreement)) {
      result_.reached |= {Property::kValidReply, Property::kNoCrash, Property::kNoHang};
      result_.reached.add_if(Property::kCallIndependence,
                             case_index_ > 0 && result_.failures.empty());
    }
    return std::move(result_);
  }

 private:
  void add(Failure failure) {
    failure.case_index = case_index_;
    result_.failures.push_back(std::move(failure));
  }

  // What an adapter observed is judged apart from the answer.
  void check_observations(const Case& request, const Reply& reply) {
    const auto check = [&](Property property, bool held, const char* allowed,
                           const std::string& got) {
      result_.reached.add_if(property, held);
      if (!held) add({.suspects = {property}, .allowed = allowed, .got = got});
    };
    if (reply.input_changed && !terms_.departures().has(Departure::kInPlace)) {
      check(Property::kNoInputMutation, !*reply.input_changed, "inputs left as they were",
            "a write to an input");
    }
    if (reply.read_past_end)
      check(Property::kReadsInBounds, !*reply.read_past_end, "reads within each input",
            "a read past the end of an input");
    if (reply.draws_used && request.seeded() && reply.kind == Kind::kAnswer) {
      check(Property::kOneDrawPerToken,
            *reply.draws_used == static_cast<std::int64_t>(reply.tokens.size()),
            "one draw for each token",
            std::to_string(*reply.draws_used) + " draws for " +
                std::to_string(reply.tokens.size()) + " tokens");
    }
  }

  // Returns whether the request was judged and passed.
  bool check_member(const Case& request, const Reply& reply, std::optional<std::size_t> batch_row) {
    const bool in_batch = batch_row.has_value();
    if (reply.kind == Kind::kUnsupported) {
      ++result_.unsupported;
      return false;
    }
    check_observations(request, reply);
    RequestResult check = check_request(request, reply, terms_);
    std::optional<Failure>& failure = check.failure;
    result_.worst_error = std::max(result_.worst_error, check.worst_error);
    if (failure) {
      failure->suspects.add_if(Property::kBatchInvariance, in_batch && reply.kind != Kind::kHang);
      if (batch_row && reply.kind == Kind::kAnswer)
        failure->allowed =
            "in row " + std::to_string(*batch_row) + " of the batch, " + failure->allowed;
      failure->row_index = batch_row.value_or(failure->row_index);
      add(std::move(*failure));
      return false;
    }
    result_.reached |= check.reached;
    if (check.answered && asks_for_stream(request))
      streams_.push_back({&request, reply.tokens, case_index_, in_batch});
    return !check.reached.empty();
  }

  void check_batch(const Case& batch, const Reply& reply) {
    if (reply.kind == Kind::kUnsupported) {
      ++result_.unsupported;
      return;
    }
    if (reply.kind != Kind::kAnswer || reply.replies.size() != batch.requests.size()) {
      // Charged through a valid row, since even an invalid one must fail alone.
      const auto valid = std::find_if(batch.requests.begin(), batch.requests.end(),
                                      [](const Case& member) { return !refusal_of(member); });
      const Reply miscounted =
          Reply::failure(Kind::kMalformed, std::to_string(reply.replies.size()) + " replies to " +
                                               std::to_string(batch.requests.size()) + " requests");
      check_member(valid == batch.requests.end() ? batch.requests.front() : *valid,
                   reply.kind == Kind::kAnswer ? miscounted : reply, 0);
      return;
    }
    check_observations(batch, reply);
    std::size_t passed = 0;
    for (std::size_t row = 0; row < batch.requests.size(); ++row) {
      passed += check_member(batch.requests[row], reply.replies[row], row) ? 1 : 0;
    }
    result_.reached.add_if(Property::kBatchInvariance, passed > 1 && result_.failures.empty());
  }

  const Terms& terms_;
  Assessment result_;
  std::vector<Stream> streams_;
  std::size_t case_index_ = 0;
};

}  // namespace

Assessment assess(const Trial& trial, std::span<const Reply> replies, const Terms& terms) {
  TrialCheck check(terms);
  for (std::size_t i = 0; i < replies.size(); ++i) check.check(trial[i], replies[i], i);
  Assessment assessment = check.finish();
  const bool repeats = trial.size() > 1 && trial.front() == trial.back();
  assessment.reached.add_if(Property::kRepeatability,
                            repeats && assessment.reached.has(Property::kCallIndependence));
  return assessment;
}

}  // namespace nucert::harness
