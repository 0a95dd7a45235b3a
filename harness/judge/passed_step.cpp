#include "harness/judge/passed_step.h"

#include <algorithm>
#include <cmath>

#include "harness/judge/frequencies.h"
#include "harness/judge/streams.h"
#include "reference/plain.h"

namespace nucert::harness {
namespace {

// A long request is tried on its first draws only, which can lose a credit but never invent one.
constexpr std::size_t kDrawsTried = 24;
// If this many random tokens are expected outside the nucleus, one comes 95 times in 100.
constexpr std::size_t kLeastStrayTokens = 3;

// A sampler that draws from a given set, by the row's true weights.
class FixedNucleus {
 public:
  FixedNucleus(const StepJudge& judge, std::span<const Id> kept, Scan scan, Mass missing_share)
      : scan_(reference::scan_order(kept, scan)) {
    const std::vector<Mass>& weights = judge.readings().front().basis().for_draw->weights;
    Mass sum = 0;
    for (const Id id : scan_)
      edges_.push_back(sum += weights[judge.row().place_of(id).value_or(0)]);
    total_ = sum / (1 - missing_share);
  }

  const std::vector<Id>& nucleus() const { return scan_; }
  Id sample(double draw) const {
    return scan_[std::upper_bound(edges_.begin(), edges_.end() - 1, draw * total_) -
                 edges_.begin()];
  }

 private:
  std::vector<Id> scan_;
  std::vector<Mass> edges_;
  Mass total_;
};

}  // namespace

PassedStep::PassedStep(StepJudge& step_judge, const Observation& observation)
    : judge(step_judge), seen(observation), sizes(judge.readings().front().sizes()) {
  if (judge.terms().level == Level::kExact) sizes.least = sizes.most = judge.exact().scan().size();
}

bool PassedStep::shows_anything() const {
  const Reading& reading = judge.readings().front();
  const bool exact = judge.terms().level == Level::kExact;
  const std::size_t length = judge.given().size();
  if (!exact && reading.cut_tolerance() >= kUselessTolerance) return false;
  if (seen.kind != Observation::Kind::kKept && seen.tokens.empty()) return false;
  const bool excludes_some = (exact ? sizes.most : reading.support_end()) < length;
  return seen.kind != Observation::Kind::kSupport || excludes_some || length == 1 ||
         seen.random_tokens >= kLeastDraws;
}

// Trying a fault costs as much as the row, and short rows give cases enough where there are any.
bool PassedStep::is_worth_trying() const {
  return judge.given().size() <= judge.terms().subject.length_near(kLongRow - 1);
}

template <class Step>
bool PassedStep::would_fail(const Step& step) {
  if (seen.kind == Observation::Kind::kKept) return !judge.allows({seen.kind, step.nucleus(), {}});
  std::vector<Id> tokens;
  if (!seen.draws.empty() && seen.random_tokens == 0) {
    const auto draws = seen.draws.first(std::min(seen.draws.size(), kDrawsTried));
    for (const double draw : draws) tokens.push_back(step.sample(draw));
    return !judge.allows({seen.kind, tokens, draws});
  }
  // Random tokens are taken to come just as often as that sampler would make them.
  const std::size_t count = std::max(seen.random_tokens, seen.tokens.size());
  std::size_t support_end = 0;
  for (const Reading& reading : judge.readings())
    support_end = std::max(support_end, reading.support_end());
  std::vector<std::uint64_t> hits(judge.row().size());
  std::size_t strays = 0;
  for (std::size_t index = 0; index < count; ++index) {
    const double draw = (static_cast<double>(index) + 0.5) / static_cast<double>(count);
    const std::size_t place = judge.row().place_of(step.sample(draw)).value_or(support_end);
    ++(place < support_end ? hits[place] : strays);
  }
  // A sampler that can give nothing but stray tokens is sure to, however few are asked for.
  const auto is_stray = [&](Id id) {
    return judge.row().place_of(id).value_or(support_end) >= support_end;
  };
  if (strays >= kLeastStrayTokens) return true;
  if (strays > 0) {
    const std::vector<Id>& kept = step.nucleus();
    return std::all_of(kept.begin(), kept.end(), is_stray);
  }
  return seen.random_tokens >= kLeastDraws &&
         misfit_of_every_nucleus(judge, test_for_one_stream(judge.given().size()), hits, count);
}

bool PassedStep::exposes(std::span<const Id> kept) {
  return exposes(kept, judge.settings().scan, 0);
}

bool PassedStep::exposes(std::span<const Id> kept, Scan scan, Mass missing_share) {
  return is_worth_trying() && would_fail(FixedNucleus(judge, kept, scan, missing_share));
}

bool PassedStep::exposes(const Settings& wrong) {
  if (!is_worth_trying() || reference::refusal(judge.given(), wrong)) return false;
  return would_fail(reference::PlainStep<double>(judge.given(), wrong));
}

bool PassedStep::exposes_without(Link link) {
  if (!reference::is_on(link, judge.settings())) return false;
  Settings without = judge.settings();
  reference::turn_off(link, without);
  return exposes(without);
}

bool threshold_is_on_boundary(StepJudge& judge) {
  const double top_p = judge.settings().top_p;
  if (top_p == 1) return false;
  const Reading& reading = judge.readings().front();
  if (judge.terms().level == Level::kExact) {
    // The judge's own sums spare the reference from weighing a whole row that is nowhere near.
    const std::size_t size = judge.exact().scan().size();
    return std::abs(reading.cumulative(size) - top_p) < 1e-12 &&
           judge.exact().rank_cumulative(size - 1) == top_p;
  }
  return reading.cut_tolerance() == 0 && reading.cumulative(reading.sizes().least) == top_p;
}

bool draw_is_on_boundary(StepJudge& judge, double draw) {
  if (draw == 0) return false;
  if (judge.terms().level == Level::kExact)
    return judge.exact().sample(draw) != judge.exact().sample(std::nextafter(draw, 0.0));
  const Reading& reading = judge.readings().front();
  const std::size_t size = reading.sizes().least;
  const double boundary = draw * static_cast<double>(size);
  return reading.draw_tolerance(size, draw) == 0 && boundary == std::floor(boundary);
}

// A plain sum errs by a rounding for each token, and by a few more in the softmax. The cap keeps
// ordinary draws on very long rows from passing for the last one.
bool is_near_one(const StepJudge& judge, double draw) {
  constexpr double kSoftmaxRoundings = 8;
  const double unit = roundoff(judge.arithmetic());
  const auto tokens = static_cast<double>(judge.row().size());
  return 1 - draw <= std::min((tokens + kSoftmaxRoundings) * unit, std::max(1e-3, 2 * unit));
}

}  // namespace nucert::harness
