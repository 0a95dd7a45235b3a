#include "harness/judge/halved_rows.h"

#include <algorithm>
#include <cmath>

#include "harness/judge/step_judge.h"
#include "harness/links/links.h"

namespace nucert::harness {

// A strict sampler shows on nearly all of them, since 20 random tokens miss a share of a third once
// in 3,000 times. Rounding that falls either way by chance gives 9 of 10 once in 100 runs.
bool HalvedRows::suggest_strict_threshold() const {
  return answered >= 10 && 10 * kept_more >= 9 * answered;
}

bool hides_strict_threshold(const Terms& terms) {
  return terms.level == Level::kFaithful && terms.least_tolerance == 0 &&
         terms.departures().has(Departure::kTopPKeepsTies) &&
         !terms.departures().has(Departure::kStrictThreshold);
}

HalvedRows count_halved(const StepJudge& judge, const Case& request, const Reply& reply) {
  // A token that is kept beyond the first has a quarter of the draws or more.
  constexpr std::size_t kFewestDraws = 4;
  const RankedRow& row = judge.row();
  if (row.size() < 3 || row.value(0) == row.value(1) ||
      (row.input == Input::kLogits && row.value(0) != 0) ||
      links_on(judge.settings()) != EnumSet{Link::kTopP} ||
      (request.op != Op::kNucleus && reply.tokens.size() < kFewestDraws) ||
      std::abs(judge.readings().front().cumulative(1) - kHalvedTopP) >
          roundoff(judge.arithmetic()) / 2)
    return {};
  const auto is_runner_up = [&](Id token) {
    return token == row.ranking[1] || token == row.ranking[2];
  };
  return {1, std::ranges::any_of(reply.tokens, is_runner_up) ? 1U : 0U};
}

}  // namespace nucert::harness
