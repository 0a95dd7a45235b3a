// The judge and the generators. The catalogue's matrix tests them as a whole.
#include <cmath>

#include <gtest/gtest.h>

#include "certify/explain/certify.h"
#include "harness/catalogue/catalogue.h"
#include "harness/generate/stored.h"
#include "harness/judge/frequencies.h"
#include "harness/judge/request_check.h"
#include "harness/model/text.h"
#include "harness/shrink/shrink.h"

namespace nucert::harness {
namespace {

using enum Departure;

Terms terms_for(Level level, Departures departures = {}) {
  return {{.ops = EnumSet<Op>::all(),
           .dtypes = EnumSet<Dtype>::all(),
           .features = EnumSet<Feature>::all()},
          level,
          departures};
}

bool allows(const Case& request, std::vector<Id> tokens,
            const Terms& terms = terms_for(Level::kFaithful)) {
  return assess({request}, std::vector{Reply::answer(std::move(tokens))}, terms).failures.empty();
}

Case filter(Values row, Settings settings, Dtype dtype = Dtype::kF64) {
  return {Op::kNucleus, std::move(settings), dtype, {std::move(row)}};
}

TEST(Judge, HasNoToleranceWhereNothingRounds) {
  const Case half = filter({0, 0, -INFINITY, 0, 0}, {.top_p = 0.5});
  EXPECT_TRUE(allows(half, {0, 1}));
  EXPECT_TRUE(allows(half, {0, 1, 2}));
  EXPECT_FALSE(allows(half, {0, 1, 3}));
  EXPECT_TRUE(allows(half, {0, 1, 3}, terms_for(Level::kFaithful, {kStrictThreshold})));
  EXPECT_TRUE(allows(half, {4, 1, 3}, terms_for(Level::kDistribution)));
  const Case draw{Op::kSample, {}, Dtype::kF64, {{0, 0}}, {0.5}};
  EXPECT_TRUE(allows(draw, {1}));
  EXPECT_FALSE(allows(draw, {0}));
}

TEST(Judge, AllowsTheRoundingOfTheDeclaredArithmeticOnly) {
  const Values ten(10);
  const std::vector<Id> nine = {0, 1, 2, 3, 4, 5, 6, 7, 8};
  EXPECT_TRUE(allows(filter(ten, {.top_p = 0.8}), nine));
  EXPECT_FALSE(allows(filter(ten, {.top_p = 0.8}), nine, terms_for(Level::kExact)));
  EXPECT_FALSE(allows(filter(ten, {.top_p = 0.8 - 1e-13}), nine));
  EXPECT_TRUE(allows(filter(ten, {.top_p = 0.8 - 1e-7}, Dtype::kF32), nine));
  EXPECT_FALSE(allows(filter(ten, {.top_p = 0.8 - 1e-5}, Dtype::kF32), nine));
}

TEST(Judge, StaysSharpOnALongRowWithFewHeavyTokens) {
  Values row(200000, -60);
  row[5] = row[6] = row[199999] = 1;
  EXPECT_FALSE(allows(filter(row, {.top_p = 2.0 / 3 - 1e-5}, Dtype::kF32), {5, 6, 199999}));
}

// The light tokens are subnormal in float16. They hold a quarter of the mass, if they are not
// flushed.
TEST(Judge, LetsSubnormalProbabilitiesCountOrBeFlushed) {
  Values row(2233, -8);
  row[1211] = row[2150] = 0;
  Terms terms = terms_for(Level::kFaithful, {kAnyTie});
  terms.subject.arithmetic = Dtype::kF16;
  Case request{.op = Op::kSampleSeeded,
               .settings = {.top_p = 0.875},
               .dtype = Dtype::kF16,
               .rows = {row},
               .count = 1};
  EXPECT_TRUE(allows(request, {769}, terms));
  EXPECT_TRUE(allows(request, {1211}, terms));
  std::ranges::replace(request.rows.front(), -8, -20);
  EXPECT_FALSE(allows(request, {769}, terms));
  request.rows = {Values(8193)};
  EXPECT_TRUE(allows(request, {769}, terms));
}

// Near ties may round alike, so top-k may keep any number of them, and none of those is an error.
TEST(Judge, ChargesNoErrorForWhichNearTiesTopKKept) {
  for (const std::size_t length : {24, 6000}) {
    Values row(length, -60);
    for (std::size_t id = 0; id < 24; ++id) row[id] = -0x1p-40 * static_cast<double>(id);
    const Case request = filter(row, {.top_p = 0.5, .top_k = 2}, Dtype::kF32);
    const Assessment seen = assess({request}, std::vector{Reply::answer({0, 1, 2, 3, 4, 5})},
                                   terms_for(Level::kFaithful, {kTopKKeepsTies}));
    EXPECT_TRUE(seen.failures.empty());
    EXPECT_LT(seen.worst_error, 1e-6);
  }
}

TEST(Judge, MeasuresTheShiftAndHonoursItsLimits) {
  const Case request = filter({0, 0, 0}, {.top_p = 0.33});
  Terms terms = terms_for(Level::kFaithful);
  EXPECT_NEAR(assess({request}, std::vector{Reply::answer({0, 1})}, terms).worst_error, 1.0 / 300,
              1e-12);
  terms.least_tolerance = 0.004;
  EXPECT_TRUE(allows(request, {0, 1}, terms));
  terms = terms_for(Level::kFaithful);
  terms.max_error = 1e-9;
  EXPECT_FALSE(allows(filter({0, 0, 0}, {.top_p = 1.0 / 3 - 1e-7}, Dtype::kF32), {0, 1}, terms));
}

TEST(Judge, LetsUnderflowingTokensStayOrGoBelowExact) {
  const Case request = filter({0, -800, 0}, {});
  EXPECT_TRUE(allows(request, {0, 2}));
  EXPECT_TRUE(allows(request, {0, 1, 2}));
  EXPECT_FALSE(allows(request, {0, 2}, terms_for(Level::kExact)));
}

TEST(Judge, AllowsVastLogitsToMergeWhenDividedFirst) {
  EXPECT_TRUE(allows(
      filter({7516193792, 7516194304}, {.top_p = 0.25, .temperature = 1.5}, Dtype::kF32), {0}));
  EXPECT_FALSE(allows(filter({7e9, 8e9}, {.top_p = 0.25, .temperature = 1.5}, Dtype::kF32), {0}));
}

TEST(Judge, AllowsANearTieToTakeTheTiedGroupsPlaceInTopK) {
  const Terms terms = terms_for(Level::kFaithful, {kAnyTie, kTopKKeepsTies});
  EXPECT_TRUE(allows(filter({-1e-20, 0, -1e-20}, {.top_k = 1}), {0, 2}, terms));
  EXPECT_FALSE(allows(filter({-1e-3, 0, -1e-3}, {.top_k = 1}), {0, 2}, terms));
}

TEST(StoredCases, AreSkippedIfTheyNeedWhatIsNotDeclared) {
  const Terms terms{
      {.ops = {Op::kNucleus}, .dtypes = {Dtype::kF32}, .features = {Feature::kValidation}}};
  EXPECT_TRUE(fit_to_subject(filter({0, 1}, {.top_p = 1.5}), terms));
  EXPECT_FALSE(fit_to_subject(filter({0, 1}, {.top_p = 1 + 1e-15}), terms));
  EXPECT_FALSE(fit_to_subject(filter({-INFINITY}, {}), terms));
}

TEST(Judge, HonoursEachDepartureAndNothingMore) {
  struct Example {
    Departure departure;
    Case request;
    std::vector<Id> departed;
    std::vector<Id> wrong;
  };
  const std::vector<Example> examples = {
      {kAnyTie, filter({1, 1, 1, 0}, {.top_p = 0.4}), {1, 2}, {0, 1, 2}},
      {kTopPKeepsTies, filter({1, 1, 1, 0}, {.top_p = 0.1}), {0, 1, 2}, {0, 1}},
      {kTopKKeepsTies, filter({1, 1, 1, 0}, {.top_k = 1}), {0, 1, 2}, {0, 1}},
      {kStrictThreshold, filter({0, 0, 0, 0}, {.top_p = 0.25}), {0, 1}, {0, 1, 2}},
      {kTemperatureLast, filter({3, 1, 0, 0}, {.top_p = 0.8, .temperature = 9}), {0}, {0, 1}},
      {kTinyTemperatureGreedy,
       filter({0, -1e-7, -2e-7, -1}, {.top_p = 0.9, .temperature = 1e-6}),
       {0},
       {0, 1}},
      {kJointTopK, filter({1, 0.9, 0.8, 0.7, 0.6}, {.top_p = 0.3, .top_k = 3}), {0, 1}, {0, 1, 2}},
  };
  for (const Level level : {Level::kFaithful, Level::kExact}) {
    for (const Example& example : examples) {
      SCOPED_TRACE(name_of(example.departure));
      EXPECT_TRUE(allows(example.request, example.departed, terms_for(level, {example.departure})));
      EXPECT_FALSE(allows(example.request, example.wrong, terms_for(level, {example.departure})));
      EXPECT_FALSE(
          allows(example.request, example.departed,
                 terms_for(level, Departures::all() - Departures{example.departure, kTopPKeepsTies,
                                                                 kTopKKeepsTies, kUnstableTies})));
    }
  }
}

TEST(Judge, CountsNoCaseWhoseToleranceAllowsAnything) {
  const Case vast = filter({1e30, 1e30, 1e30}, {.top_p = 0.5}, Dtype::kF32);
  EXPECT_TRUE(assess({vast}, std::vector{Reply::answer({0, 1})}, terms_for(Level::kFaithful))
                  .reached.empty());
}

// The exact binomial tail beyond the first count that is rejected must be within the budget.
TEST(Statistics, KeepWithinTheFalseAlarmBudget) {
  constexpr int kDraws = 1000;
  const CountTest test(1);
  for (const double share : {0.001, 0.3}) {
    long double tail = 0;
    for (int hits = 0; hits <= kDraws; ++hits) {
      const long double log_ways =
          std::lgamma(kDraws + 1.0L) - std::lgamma(hits + 1.0L) - std::lgamma(kDraws - hits + 1.0L);
      if (test.rejects(hits, kDraws, {share, share}))
        tail += std::exp(log_ways + hits * std::log(share) + (kDraws - hits) * std::log1p(-share));
    }
    EXPECT_LE(tail, kFalseAlarmBudget / kMostTrials);
    EXPECT_GT(tail, kFalseAlarmBudget / kMostTrials / 1000);
  }
}

TEST(Statistics, PrintEnoughDigitsToTellAShareFromOne) {
  EXPECT_EQ(share_text({0.99954, 0.9999999}), "0.99954 to 0.9999999");
  EXPECT_EQ(share_text({1.0 / 3, 1}), "0.333 to 1");
}

TEST(Dtypes, RoundAndStepAsTheHardwareDoes) {
  for (const double value : {0.1, -1e-40, 1 + 0x1p-24, 1 + 0x3p-24, 3.4028235e38, 1e-46}) {
    const auto single = static_cast<float>(value);
    EXPECT_EQ(round_to(Dtype::kF32, value), single);
    EXPECT_EQ(step_by(Dtype::kF32, single, -1), std::nextafter(single, -INFINITY));
  }
  EXPECT_EQ(round_to(Dtype::kF16, 65520), INFINITY);
  EXPECT_EQ(half_bits(Dtype::kF16, -0x1p-24), 0x8001);
  EXPECT_EQ(half_bits(Dtype::kBf16, 1.5), 0x3FC0);
}

void expect_declared(const Case& request, const Description& subject) {
  ASSERT_TRUE(subject.ops.has(request.op) && subject.dtypes.has(request.dtype) &&
              subject.inputs.has(request.settings.input) &&
              subject.scans.has(request.settings.scan));
  ASSERT_TRUE(request.settings.temperature == 1 && request.settings.top_k == 0);
  const Dtype arithmetic = subject.arithmetic_for(request.dtype);
  ASSERT_EQ(round_to(arithmetic, request.settings.top_p), request.settings.top_p);
  for (const double draw : request.draws)
    ASSERT_TRUE(draw >= 0 && draw < 1 && round_to(arithmetic, draw) == draw);
  for (const Values& row : request.rows) {
    ASSERT_TRUE(row.size() >= subject.least_vocab && row.size() <= subject.most_vocab);
    reference::MassSum sum;
    for (const double value : row) {
      ASSERT_TRUE(round_to(request.dtype, value) == value && std::abs(value) <= subject.max_logit &&
                  value != reference::mask_value(request.settings.input));
      sum.add(value);
    }
    ASSERT_TRUE(request.settings.input == Input::kLogits ||
                std::abs(sum.value() - 1) <= roundoff(request.dtype));
  }
}

// However little a subject declares, it is sent only that, and no property that applies starves.
TEST(Generators, KeepToWhatIsDeclaredAndStillReachEveryProperty) {
  std::vector<Description> subjects;
  for (const Op op : catalogue::kAnyOp.members()) {
    subjects.push_back({.ops = {op}, .dtypes = {Dtype::kF32}, .most_vocab = 5000});
    subjects.push_back(
        {.ops = {op}, .dtypes = {Dtype::kF16}, .least_vocab = 3, .most_vocab = 3, .max_logit = 20});
  }
  subjects.push_back(
      {.ops = {Op::kSample}, .dtypes = {Dtype::kBf16}, .least_vocab = 300, .most_vocab = 300});
  subjects.push_back({.ops = {Op::kSample}, .least_vocab = 1, .most_vocab = 2});
  subjects.push_back({.ops = catalogue::kBatchedOps,
                      .inputs = {Input::kProbs},
                      .dtypes = {Dtype::kF16},
                      .scans = {Scan::kRank}});
  for (const Description& subject : subjects) {
    for (const Level level : {Level::kFaithful, Level::kDistribution}) {
      SCOPED_TRACE(names_text(subject.ops) + " on up to " + std::to_string(subject.most_vocab) +
                   " tokens at " + std::string(name_of(level)));
      catalogue::PlainSampler sampler(subject, [](catalogue::Parts&) {});
      const auto check_trial = [&](const Trial& trial) {
        for (const Case& request : trial) {
          // Every batched subject is sent an invalid row, beside valid ones.
          const auto is_invalid = [](const Case& member) { return refusal_of(member).has_value(); };
          EXPECT_LT(std::ranges::count_if(request.members(), is_invalid), 2);
          for (const Case& member : request.members()) {
            if (request.op != Op::kBatch || !is_invalid(member)) expect_declared(member, subject);
          }
        }
        return !testing::Test::HasFatalFailure();
      };
      const Report report =
          certify(sampler, {subject, level}, Effort::kQuick, 1, {.proceed = check_trial});
      EXPECT_EQ(decide(report).doubts, std::vector<std::string>());
      EXPECT_TRUE(report.findings.empty());
    }
  }
}

TEST(Generators, ReachEveryPropertyOfALoopOverOneLongVocabulary) {
  const Description subject = {.ops = {Op::kGenerateSeeded},
                               .dtypes = {Dtype::kF32},
                               .least_vocab = 1031,
                               .most_vocab = 1031};
  catalogue::PlainSampler sampler(subject, [](catalogue::Parts&) {});
  const Decision decision =
      decide(certify(sampler, {subject, Level::kFaithful}, Effort::kQuick, 1, {}));
  EXPECT_EQ(decision.doubts, std::vector<std::string>());
  EXPECT_EQ(decision.verdict, Verdict::kCertified);
}

TEST(Shrinking, SuppressesTheTokensOfARowThatCannotGetShorter) {
  const Description subject = {.ops = {Op::kNucleus}, .least_vocab = 40, .most_vocab = 40};
  Values row(40, 0);
  row[3] = row[30] = 1;
  const auto needs_both = [](const Trial& trial) {
    const Values& logits = trial[0].rows[0];
    return logits[3] == logits[30] && logits[3] > logits[0];
  };
  const Trial small = shrink({Case{.op = Op::kNucleus, .rows = {row}}}, {subject, Level::kFaithful},
                             needs_both, {});
  Values expected(40, -100);
  expected[3] = expected[30] = 0;
  EXPECT_EQ(small[0].rows[0], expected);
}

}  // namespace
}  // namespace nucert::harness
