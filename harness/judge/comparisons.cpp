#include "harness/judge/comparisons.h"

#include <algorithm>
#include <numeric>

#include "harness/judge/statistics.h"
#include "harness/judge/step_judge.h"
#include "harness/judge/streams.h"
#include "harness/model/text.h"

namespace nucert::harness {
namespace {

// What a difference between two right answers to one request would mean.
class Comparison {
 public:
  Comparison(const Case& request, const Terms& terms)
      : request_(request), judge_(request.rows.front(), request.settings, request.dtype, terms) {
    const std::vector<Reading>& readings = judge_.readings();
    for (const Reading& reading : readings) {
      support_end_ = std::max(support_end_, reading.support_end());
      tolerance_ = std::max(tolerance_, reading.draw_tolerance());
    }
    // Min-p has several readings where rounding decides it.
    settled_ = std::all_of(readings.begin(), readings.end(),
                           [&](const Reading& reading) { return reading.is_settled(); }) &&
               (request.settings.min_p == 0 || readings.size() == 1);
    for (std::size_t place = 1; place < std::min(support_end_ + 1, judge_.row().size()); ++place)
      has_ties_ = has_ties_ || judge_.row().value(place) == judge_.row().value(place - 1);
  }

  bool has_ties() const { return has_ties_; }
  // Whether rounding, which may differ between kernels, cannot be the reason.
  bool is_settled() const { return settled_; }

  bool same_set(std::span<const Id> a, std::span<const Id> b) const {
    return judge_.heavy(a) == judge_.heavy(b);
  }

  // Rounding moves a random token only when its draw is within the tolerance of an edge. Each of
  // the two answers may be off, on either side of each edge.
  bool too_many_differ(std::size_t differing, std::size_t counts) const {
    const Mass chance = 4 * tolerance_ * static_cast<Mass>(support_end_);
    return chance < 1 && CountTest(counts).rejects(differing, request_.tokens_due(), {0, chance});
  }

 private:
  const Case& request_;
  StepJudge judge_;
  std::size_t support_end_ = 0;
  Mass tolerance_ = 0;
  bool settled_;
  bool has_ties_ = false;
};

// Returns false if they differ in a way that is neither allowed nor excused.
bool compare(const Exchange& first, const Exchange& second, std::size_t counts,
             TrialRecord& record) {
  const Case& request = *first.request;
  const std::vector<Id>& before = first.reply->tokens;
  const std::vector<Id>& after = second.reply->tokens;
  const bool in_batch = first.batch_row || second.batch_row;
  const Check check = in_batch                                    ? Check::kSameInBatch
                      : first.case_index + 1 == second.case_index ? Check::kSameAgain
                                                                  : Check::kSameLater;
  const bool unstable = record.terms.departures().has(Departure::kUnstableTies);
  const bool one_row = !request.generates() || asks_for_stream(request);
  // The same random numbers must give the same tokens from the same kernel, whatever the rounding.
  // But where ties are unstable and the tolerance is raised, the logits may differ between calls.
  const bool same_kernel = (request.seeded() || request.uniform_draws) && !in_batch &&
                           !(unstable && record.terms.least_tolerance > 0);
  if (request.rows.empty() || request.seed < 0 || (!one_row && (unstable || !same_kernel)))
    return true;

  bool differ = before != after;
  if (one_row) {
    const Comparison comparison(request, record.terms);
    // Tokens whose probabilities round alike are ties to the subject, and leave the row unsettled.
    if ((unstable && comparison.has_ties()) ||
        (!comparison.is_settled() && (unstable || !same_kernel)))
      return true;
    if (request.op == Op::kNucleus) {
      differ = !comparison.same_set(before, after);
    } else if (!same_kernel) {
      // An aimed draw may lie on an edge, so only random ones can be counted.
      if (before.size() != after.size() || !asks_for_stream(request) ||
          !comparison.too_many_differ(before.size(), counts))
        return true;
      differ = comparison.too_many_differ(
          std::inner_product(before.begin(), before.end(), after.begin(), std::size_t{0},
                             std::plus<>(), std::not_equal_to<>()),
          counts);
    }
  }
  if (!differ) {
    record.pass({check});
    return true;
  }
  const char* const what = request.op == Op::kNucleus ? "ids " : "tokens ";
  const std::string where = !first.batch_row
                                ? (in_batch ? "alone" : "before")
                                : "in row " + std::to_string(*first.batch_row) + " of a batch";
  Failure failure =
      record.failure(record.miss(check, second), second,
                     "what the same request got " + where + ", " + what + list_text(before),
                     what + list_text(after) +
                         (request.op == Op::kNucleus ? difference_text(before, after)
                                                     : first_difference_text(before, after)));
  failure.across_cases = true;
  return record.add(std::move(failure)) != Excuse::Kind::kNone;
}

}  // namespace

void compare_answers(std::span<const Exchange> answered, TrialRecord& record) {
  for (std::size_t later = 1; later < answered.size(); ++later) {
    // The last time that it was asked in the same way is the closest comparison.
    const Exchange* twin = nullptr;
    for (const Exchange& earlier : answered.first(later)) {
      if (*earlier.request == *answered[later].request && (twin == nullptr || !earlier.batch_row))
        twin = &earlier;
    }
    if (twin != nullptr &&
        !compare(*twin, answered[later], kSharesOfBudget * answered.size(), record))
      return;
  }
}

}  // namespace nucert::harness
