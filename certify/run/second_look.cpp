#include "certify/run/second_look.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "harness/generate/steps.h"
#include "harness/judge/request_check.h"
#include "harness/judge/step_judge.h"
#include "harness/judge/streams.h"

namespace nucert::harness {
namespace {

struct SecondLook {
  double suspicious_chance;  // An honest sampler gets one this often.
  std::size_t tokens;
};

// The usual 32 tokens have a chance of 0.01 if they keep to 87% of the mass. On the longest row a
// count fails at a chance of e^-52, and 0.87^400 is under that. This adds an eighth to the tokens.
constexpr SecondLook kOfOneRow = {0.01, 400};
// A loop is sent its row again for each token, so it may have shown only one. Forty settle a cut to
// a quarter of the mass, since 0.25^40 is under e^-52. This adds two rows to a trial, on average.
constexpr SecondLook kOfLoop = {0.05, 40};

SecondLook second_look_at(const Case& request) { return request.generates() ? kOfLoop : kOfOneRow; }

// Where a subject has an op for one row, that op covers the long rows far more cheaply.
bool can_be_enlarged(const Case& request, const Terms& terms) {
  if (!request.generates()) return request.is_single() && asks_for_stream(request);
  return !terms.subject.row_ops().has_any(kOneRowOps) && draws_from_one_distribution(request);
}

// How many tokens would show that only the best one comes, or 0 if that takes too many. A count
// fails at a chance of e^-52 at most, and this leaves room for the tolerance.
std::size_t tokens_to_show_greed(const Case& request, const Terms& terms) {
  constexpr double kSurprise = 64;
  constexpr double kMostTokens = 4096;
  const StepJudge judge(request.rows.front(), request.settings, request.dtype, terms);
  const Reading& reading = judge.readings().front();
  const std::vector<Mass>& sums = reading.basis().for_draw->sums;
  const double each = std::log(static_cast<double>(sums[reading.sizes().least] / sums[1]));
  return each * kMostTokens > kSurprise ? static_cast<std::size_t>(kSurprise / each) + 1 : 0;
}

}  // namespace

bool needs_second_look(const Trial& trial, std::span<const Reply> replies, const Terms& terms) {
  const Case& request = trial.front();
  const SecondLook look = second_look_at(request);
  if (trial.size() > 1 || request.longest_row() < kLongRow || !can_be_enlarged(request, terms) ||
      request.tokens_due() >= look.tokens || replies.front().kind != Reply::Kind::kAnswer ||
      replies.front().tokens.empty())
    return false;
  const StepJudge judge(request.rows.front(), request.settings, request.dtype, terms);
  std::size_t depth = 0;
  for (const Id token : replies.front().tokens)
    depth = std::max(depth, judge.row().place_of(token).value_or(0) + 1);
  const Reading& reading = judge.readings().front();
  const std::vector<Mass>& sums = reading.basis().for_draw->sums;
  const auto share = static_cast<double>(sums[depth] / sums[reading.sizes().least]);
  return std::pow(share, static_cast<double>(request.tokens_due())) < look.suspicious_chance;
}

bool may_have_skipped_its_draw(const Trial& trial, std::span<const Reply> replies,
                               const Terms& terms) {
  const Case& request = trial.front();
  const std::vector<Id>& tokens = replies.front().tokens;
  return trial.size() == 1 && request.op == Op::kSampleSeeded && request.longest_row() < kLongRow &&
         !tokens.empty() && !refusal_of(request) &&
         std::ranges::count(tokens, tokens.front()) == std::ssize(tokens) &&
         tokens_to_show_greed(request, terms) > tokens.size();
}

Trial enlarged(Trial trial, const Terms& terms) {
  Case& request = trial.front();
  const std::size_t tokens = request.longest_row() < kLongRow ? tokens_to_show_greed(request, terms)
                                                              : second_look_at(request).tokens;
  if (request.generates()) {
    request.rows.resize(tokens, Values(request.rows.front()));
    request.max_new_tokens = static_cast<std::int64_t>(tokens);
  } else if (request.seeded()) {
    request.count = static_cast<std::int64_t>(tokens);
  }
  if (!request.seeded()) {
    Random random(std::bit_cast<std::uint64_t>(request.draws.front()));
    add_uniform_draws(request.draws, tokens, terms.subject.arithmetic_for(request.dtype), random);
  }
  return trial;
}

}  // namespace nucert::harness
