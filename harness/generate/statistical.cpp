// Trials that ask for many tokens from one row.
#include <algorithm>
#include <cmath>

#include "harness/generate/aim.h"
#include "harness/generate/recipe.h"
#include "harness/generate/rows.h"
#include "harness/generate/steps.h"
#include "harness/judge/streams.h"
#include "harness/links/links.h"
#include "harness/model/needs.h"

namespace nucert::harness {
namespace {

// So that no single answer takes long, and the tests of independence have enough to work on.
constexpr std::size_t kMostTokensInRequest = 25000;
constexpr std::size_t kLeastTokensInRequest = 300;
constexpr std::size_t kMostRequests = 32;
// Row values times tokens, over all the requests that weigh one tail.
constexpr std::size_t kMostTailWork = 20 * kMostWork;
constexpr std::size_t kMostLoopTailWork = 3 * kMostWork;

// A step whose nucleus holds several tokens, none of them overwhelming.
Step spread_step(Recipe recipe, const Form& form, bool balanced, Random& random) {
  // In a loop each token would change the next step's probabilities.
  if (kLoopOps.has(form.op)) recipe.links = recipe.links - kPenalties;
  Step step;
  for (int attempt = 0; attempt < 40; ++attempt) {
    step = make_step(recipe, form, random);
    const StepJudge judge(step.row, step.settings, form.dtype, *form.terms);
    const Reading& reading = judge.readings().front();
    const Sizes sizes = reading.sizes();
    const bool settled = reading.support_end() == sizes.least || step.settings.top_p == 1;
    if (settled && reading.basis().for_draw->sums[sizes.least] > (balanced ? 1.6 : 1.001)) break;
    if (attempt >= 20)
      recipe = {.length = recipe.length,
                .shape = recipe.shape == Shape::kSparse ? Shape::kSparse : Shape::kGaussian,
                .threshold = Threshold::kOne};
  }
  return step;
}

// A loop takes a row for each token, so it is used only on short rows, or for want of another op.
Form stream_form(const Recipe& recipe, const Terms& terms, EnumSet<Op> ops, Random& random) {
  const EnumSet<Op> single =
      ops & terms.subject.row_ops() & EnumSet{Op::kSample, Op::kSampleSeeded};
  const bool costly = terms.subject.least_vocab > 16 || recipe.draws > 10000 ||
                      recipe.structure == Structure::kTail;
  return choose_form(terms, costly && !single.empty() ? single : ops, recipe.input, random);
}

// Where each draw is judged by itself, frequencies add little, so a generator is preferred.
Form frequency_form(const Recipe& recipe, const Terms& terms, Random& random) {
  const bool only_seeded =
      terms.level != Level::kDistribution &&
      terms.subject.row_ops().has_any(terms.subject.least_vocab > kLongestStreamInLoop
                                          ? EnumSet{Op::kSampleSeeded}
                                          : kSeededOps);
  return stream_form(recipe, terms, only_seeded ? kSeededOps : kSeededOps | kDrawOps, random);
}

double tail_share(Shape shape, Random& random) {
  switch (shape) {
    case Shape::kSparse:
      return 1e-5;  // A lighter tail would vanish from a float32 sum, and so from the nucleus.
    case Shape::kDecay:
      return 2e-3;
    case Shape::kLevels:
      return 0.05;  // Twice what float32 sums over 131,072 tokens may lose.
    case Shape::kPlateau:
      return random.uniform(0.25, 0.35);
    default:
      return random.uniform(0.7, 0.95);
  }
}

Trial make_frequencies(const Recipe& recipe, const Terms& terms, Random& random) {
  const Form form = frequency_form(recipe, terms, random);
  const Step step = spread_step(recipe, form, recipe.shape != Shape::kPlateau, random);

  const bool loop = kLoopOps.has(form.op);
  const std::size_t each = std::clamp((loop ? kMostWork / 16 : kMostWork) / step.row.size(),
                                      kLeastTokensInRequest, kMostTokensInRequest);
  std::size_t left =
      form.maps_draws() ? std::min<std::size_t>(recipe.draws, kMostTokensInRequest) : recipe.draws;
  Trial trial;
  for (; left > 0 && trial.size() < kMostRequests; left -= std::min(left, each)) {
    trial.push_back(request_at_random(step, std::min(left, each), form, random));
  }
  return trial;
}

Trial make_seeding(const Recipe& recipe, const Terms& terms, Random& random) {
  const Form form = stream_form(recipe, terms, kSeededOps, random);
  Case first =
      request_at_random(spread_step(recipe, form, true, random), recipe.draws, form, random);
  // 0 is often taken to mean "no seed", and the pairs differ in one bit that a narrow seed loses.
  first.seed = random.pick<std::int64_t>({0, 1, 0x7FFFFFFF, first.seed, first.seed, first.seed});
  Case second = first;
  second.seed ^= std::int64_t{1} << random.pick<std::size_t>({0, 0, 30, random.below(31)});
  return {first, second, first};
}

Trial make_batch_noise(const Recipe& recipe, const Terms& terms, Random& random) {
  const Form form = choose_form(terms, {Op::kSampleSeeded}, recipe.input, random);
  const Step step = spread_step(recipe, form, true, random);
  Case batch{.op = Op::kBatch};
  const std::size_t size =
      terms.subject.batch_size_near(step.row.size() >= kLongRow ? 2 : random.between(2, 6));
  const std::int64_t first_seed = choose_seed(random) / 2;
  for (std::size_t row = 0; row < size; ++row) {
    batch.requests.push_back(request_at_random(step, recipe.draws, form, random));
    if (first_seed % 2 == 0)
      batch.requests.back().seed = first_seed + static_cast<std::int64_t>(row);
    if (recipe.unseeded_rows) batch.requests.back().seed = -1 - static_cast<std::int64_t>(row);
  }
  return {batch};
}

// A few hundred tokens from a long row show a tail that is lost, or one that should weigh nothing
// and does not. Many from a short row show whether rare tokens come at their own rate.
Trial make_tail(const Recipe& recipe, const Terms& terms, Random& random) {
  const bool by_kept_set = recipe.op == Op::kNucleus && terms.subject.ops.has(Op::kNucleus);
  const Form form = by_kept_set ? choose_form(terms, {Op::kNucleus}, recipe.input, random)
                                : frequency_form(recipe, terms, random);
  // A loop is sent the row again for each token, so it gets a shorter one, or fewer tokens,
  // unless the recipe asks for a loop.
  const bool loop = kLoopOps.has(form.op);
  const std::size_t work = loop && recipe.op != form.op ? kMostLoopTailWork : kMostTailWork;
  const std::size_t length = form.length_near(
      std::min<std::size_t>(recipe.length, std::max(work / recipe.draws, kLongRow)));
  Step step{make_tailed_row(length, tail_share(recipe.shape, random), form, random),
            {.input = form.input, .scan = form.scan}};
  if (recipe.threshold != Threshold::kOne) step.settings.top_p = form.top_p_near(0.98);
  if (recipe.top_k && terms.has(Feature::kTopK))
    step.settings.top_k = static_cast<std::int64_t>(length * 7 / 8);
  if (by_kept_set) return {request_with_draws(std::move(step), form)};

  const std::size_t tokens = std::min<std::size_t>(
      {recipe.draws, work / length, form.maps_draws() ? kLeastTokensInRequest : recipe.draws});
  const std::size_t each = std::max(
      std::min({(loop ? kMostWork / 4 : 2 * kMostWork) / length, tokens, kMostTokensInRequest}),
      kLeastDraws);
  Trial trial;
  do {
    trial.push_back(request_at_random(step, each, form, random));
  } while (trial.size() * each < tokens);
  return trial;
}

// A subject that shows only kept sets has no tokens to count, unless the recipe asks for a set.
bool can_be_counted(const Recipe& recipe, const Description& subject) {
  return recipe.op == Op::kNucleus || !(subject.row_ops() - EnumSet{Op::kNucleus}).empty();
}

}  // namespace

constinit const Structure Structure::kFrequencies = {make_frequencies, can_be_counted};
constinit const Structure Structure::kTail = {make_tail, can_be_counted};
constinit const Structure Structure::kSeeding = {make_seeding, takes_one_of<kSeededOps>};
constinit const Structure Structure::kBatchNoise = {
    make_batch_noise, [](const Recipe&, const Description& subject) {
      return subject.batch_ops().has(Op::kSampleSeeded);
    }};

}  // namespace nucert::harness
