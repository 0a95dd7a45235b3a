#include "certify/run/second_look.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "harness/generate/steps.h"
#include "harness/judge/step_judge.h"
#include "harness/judge/streams.h"

namespace nucert::harness {
namespace {

// An honest sampler gets a second look this often, which adds an eighth to its tokens on these
// rows.
constexpr double kSuspiciousChance = 0.01;
// The usual 32 tokens are that unlikely if they keep to 87% of the mass. On the longest row a count
// fails at a chance of e^-52, and 0.87^400 is under that.
constexpr std::size_t kSecondLookTokens = 400;

}  // namespace

bool needs_second_look(const Trial& trial, std::span<const Reply> replies, const Terms& terms) {
  const Case& request = trial.front();
  if (trial.size() > 1 || request.op == Op::kBatch || request.generates() ||
      !asks_for_stream(request) || request.longest_row() < kLongRow ||
      request.tokens_due() >= kSecondLookTokens || replies.front().kind != Reply::Kind::kAnswer)
    return false;
  const StepJudge judge(request.rows.front(), request.settings, request.dtype, terms);
  std::size_t depth = 0;
  for (const Id token : replies.front().tokens)
    depth = std::max(depth, judge.row().place_of(token).value_or(0) + 1);
  const Reading& reading = judge.readings().front();
  const std::vector<Mass>& sums = reading.basis().for_draw->sums;
  const auto share = static_cast<double>(sums[depth] / sums[reading.sizes().least]);
  return std::pow(share, static_cast<double>(request.tokens_due())) < kSuspiciousChance;
}

Trial enlarged(Trial trial, const Terms& terms) {
  Case& request = trial.front();
  if (request.seeded()) {
    request.count = kSecondLookTokens;
    return trial;
  }
  Random random(std::bit_cast<std::uint64_t>(request.draws.front()));
  add_uniform_draws(request.draws, kSecondLookTokens, terms.subject.arithmetic_for(request.dtype),
                    random);
  return trial;
}

}  // namespace nucert::harness
