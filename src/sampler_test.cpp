#include "nucert/sampler.h"

#include <array>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <random>

#include <gtest/gtest.h>

#include "nucert/batch.h"

namespace {

std::size_t allocations = 0;

}  // namespace

// Counts every allocation of this program; operator new and Highway both end here.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" void* __libc_malloc(std::size_t size);
extern "C" void* malloc(std::size_t size) noexcept {
  __atomic_fetch_add(&allocations, 1, __ATOMIC_RELAXED);
  return __libc_malloc(size);
}

namespace nucert {
namespace {

using Doubles = std::vector<double>;
using Tokens = std::vector<Token>;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

Tokens nucleus_of(RowView row, const Settings& settings) {
  Sampler sampler;
  const std::span<const Token> kept = sampler.nucleus(row, settings);
  return {kept.begin(), kept.end()};
}

std::string error_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const InvalidInput& error) {
    return error.what();
  }
  return "no error";
}

std::vector<float> gaussian_row(std::size_t length, float spread) {
  std::mt19937_64 generator(length);
  std::normal_distribution<float> normal(0, spread);
  std::vector<float> row(length);
  for (float& logit : row) logit = normal(generator);
  return row;
}

TEST(TopPSampling, GivesTheWorkedExample) {
  const std::vector<Doubles> rows = {{1.6094379124, 1.0986122887, 0.6931471806},
                                     {0.6931471806, 1.6094379124, 1.0986122887},
                                     {0, 0, 0}};
  EXPECT_EQ(top_p_sampling(rows, {0.2, 0.7, 0.8}, 0.6, 9, 3), (Tokens{0, 2, 1}));
  EXPECT_EQ(top_p_sampling(rows, {0.2, 0.7, 0.8}, 0.6, 2, 3), (Tokens{0, 2}));
}

TEST(TopPSampling, ValidatesOnlyWhatItConsumes) {
  EXPECT_EQ(top_p_sampling({{0}, {NAN}}, {0.5, 7}, 1, 0, 2), Tokens{0});
  EXPECT_EQ(top_p_sampling({{}}, {7}, 1, 0, -3), Tokens{});
  EXPECT_THROW(top_p_sampling({}, {}, NAN, 0, 0), InvalidInput);
}

TEST(Sampler, AsksForEachStepOnlyIfItMayRun) {
  const Doubles row = {0, 0, 0, 0};
  const auto steps_asked = [&](std::int64_t eos, std::int64_t limit, const Tokens& expected) {
    std::size_t asked = 0;
    const auto next_step = [&](std::size_t step) {
      ++asked;
      return step < 3 ? std::optional(Step{row, 0.25 * static_cast<double>(step)}) : std::nullopt;
    };
    EXPECT_EQ(Sampler().generate(next_step, {}, eos, limit), expected);
    return asked;
  };
  EXPECT_EQ(steps_asked(1, 9, {0, 1}), 2);
  EXPECT_EQ(steps_asked(-1, 1, {0}), 1);
  EXPECT_EQ(steps_asked(-1, -1, {}), 0);
  EXPECT_EQ(steps_asked(-1, 9, {0, 1, 2}), 4);
}

TEST(Errors, NameTheArgumentStepTokenAndValue) {
  const Settings probs{.input = Input::kProbabilities};
  EXPECT_EQ(error_of([] {
              top_p_sampling({{0}, {1, 2, kInfinity}}, {0.5, 0.5}, 1, 9, 2);
            }),
            "step_logits at step 1: token 2 is inf; a logit must be finite or -inf");
  EXPECT_EQ(error_of([] {
              top_p_sampling({{0}, {0}}, {0.5, 1}, 1, 9, 2);
            }),
            "random_values at step 1 must be at least 0 and below 1, but is 1");
  EXPECT_EQ(error_of([] { nucleus_of(Doubles{0}, {.top_p = 1.5}); }),
            "top_p must be above 0 and at most 1, but is 1.5");
  EXPECT_EQ(error_of([] { nucleus_of(Doubles{-kInfinity}, {}); }),
            "logits: every token is masked (-inf)");
  EXPECT_EQ(error_of([] { nucleus_of(Doubles{}, {}); }), "logits: the row is empty");
  EXPECT_EQ(
      error_of([&] {
        nucleus_of(Doubles{2, -1}, probs);
      }),
      "probs: token 1 is -1; a probability must be finite and at least 0 (these look like logits)");
  EXPECT_EQ(error_of([&] {
              nucleus_of(Doubles{2, 3}, probs);
            }),
            "probs must sum to 1 within 2%, but sum to 5 (these look like logits)");
}

TEST(Sampler, TakesTheLargestVocabularyAndNoMore) {
  std::vector<BFloat16> row(kMaxVocabulary + 1, {0});
  row[kMaxVocabulary - 1] = {0x4200};  // 32
  EXPECT_EQ(Sampler().sample({row.data(), kMaxVocabulary}, {.top_p = 0.9}, 0.5),
            kMaxVocabulary - 1);
  EXPECT_EQ(error_of([&] { nucleus_of(row, {}); }),
            "logits: the row has 16777217 tokens; the limit is 16777216");
}

TEST(Sampler, GivesThePenAndPaperNucleusOfEqualLogits) {
  int boundaries = 0;
  for (int length = 1; length <= 200; ++length) {
    for (int percent = 1; percent < 100; ++percent) {
      if (length * percent % 100 != 0) continue;
      EXPECT_EQ(nucleus_of(Doubles(length), {.top_p = percent / 100.0}).size(),
                length * percent / 100);
      ++boundaries;
    }
  }
  EXPECT_EQ(boundaries, 840);
}

struct ScriptedGenerator {
  using result_type = std::uint64_t;  // NOLINT(readability-identifier-naming)
  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return ~result_type{0}; }
  result_type operator()() { return static_cast<result_type>(draws.at(used++) * 0x1p64); }
  Doubles draws;
  std::size_t used = 0;
};

TEST(TopPSample, TakesOneDrawAndScansInRankOrder) {
  ScriptedGenerator generator{{0.05, 0.65, 0.95, 0.5}};
  for (const Token expected : {1, 2, 0})
    EXPECT_EQ(top_p_sample(Doubles{0.1, 0.6, 0.3}, 1, generator), expected);
  EXPECT_EQ(top_p_sample(Doubles{1}, 0.5, generator), 0);
  EXPECT_EQ(generator.used, 4);
}

// Six standard deviations: a right sampler would fail with 2 seeds in a billion.
TEST(TopPSample, HasTheRightFrequencies) {
  constexpr int kDraws = 100000;
  constexpr double kShare = 0.6 / 0.95;
  std::mt19937_64 generator(1);
  std::array<int, 4> hits{};
  for (int i = 0; i < kDraws; ++i)
    ++hits.at(top_p_sample(Doubles{0.6, 0.35, 0.04, 0.01}, 0.9, generator));
  EXPECT_NEAR(hits[0], kDraws * kShare, 6 * std::sqrt(kDraws * kShare * (1 - kShare)));
  EXPECT_EQ(hits[2] + hits[3], 0);
}

TEST(Sampler, GivesTheNucleusAndLogProbabilityOfItsToken) {
  Sampler sampler;
  for (const double temperature : {1.0, 0.7, 1e305}) {
    const std::vector<float> row = gaussian_row(50000, 3);
    const Settings settings{.top_p = 0.9, .temperature = temperature, .top_k = 30000};
    const DetailedSample detail = sampler.sample_in_detail(row, settings, 0.37);
    EXPECT_EQ(Tokens(detail.nucleus.begin(), detail.nucleus.end()), nucleus_of(row, settings));
    EXPECT_EQ(detail.token, Sampler().sample(row, settings, 0.37));
    long double mass = 0;
    for (const Token token : detail.nucleus)
      mass += std::exp((static_cast<long double>(row[token]) - row[detail.token]) / temperature);
    EXPECT_NEAR(detail.log_probability, static_cast<double>(-std::log(mass)), 1e-12);
  }
  EXPECT_NEAR(sampler
                  .sample_in_detail(Doubles{0.1, 0.6, 0.3},
                                    {.top_p = 0.8, .input = Input::kProbabilities}, 0.9)
                  .log_probability,
              std::log(1.0 / 3), 1e-12);
}

TEST(Sampler, FiltersIntoABufferOrInPlace) {
  Sampler sampler;
  const std::vector<float> logits = {1, 3, 0, 2};
  std::vector<float> out(4);
  EXPECT_EQ(sampler.filter(logits, {.top_p = 0.8}, out.data()), 2);
  EXPECT_EQ(out, (std::vector<float>{-INFINITY, 3, -INFINITY, 2}));
  Doubles probs = {0.1, 0.6, 0.3};
  sampler.filter(probs, {.top_p = 0.8, .input = Input::kProbabilities}, probs.data());
  EXPECT_EQ(probs, (Doubles{0, 0.6, 0.3}));
  std::array<Float16, 2> halves = {{{0x3C00}, {0x4400}}};
  sampler.filter(halves, {.top_p = 0.5}, halves.data());
  EXPECT_EQ(halves[0].bits, 0xFC00);
  EXPECT_EQ(halves[1].bits, 0x4400);
}

TEST(Sampler, AllocatesNothingOnceWarm) {
  const std::vector<float> flat = gaussian_row(100000, 1);
  const std::vector<Settings> settings = {{.top_p = 0.9},
                                          {.top_p = 0.95, .top_k = 20000, .scan = Scan::kRank}};
  const Doubles draws = {0.3, 0.6};
  Tokens tokens(2);
  std::vector<std::string> errors(2);
  Sampler sampler;
  BatchSampler batch;
  const auto work = [&] {
    for (int i = 1; i < 100; ++i) sampler.sample_in_detail(flat, settings[i % 2], i / 100.0);
    for (int i = 1; i < 100; ++i) sampler.sample(flat, settings[0], i / 100.0);
    batch.sample({flat, 2, 0}, settings, draws, tokens, errors);
  };
  const std::size_t cold = allocations;
  work();
  const std::size_t warm = allocations;
  work();
  EXPECT_EQ(allocations, warm);
  EXPECT_GT(warm, cold);
  EXPECT_GT(sampler.stage_counts().float64, 0);
}

}  // namespace
}  // namespace nucert
