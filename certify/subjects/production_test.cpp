// The production sampler under every property, and the proof that those reach all of it.
#include <filesystem>

#include <gtest/gtest.h>

#include "certify/explain/certify.h"
#include "certify/formats/case_file.h"
#include "certify/formats/row_file.h"
#include "certify/gtest/properties.h"
#include "certify/subjects/production_subject.h"
#include "certify/subjects/reference_subject.h"
#include "harness/generate/rows.h"
#include "reference/exact.h"
#include "src/big_exp.h"
#include "src/test_switches.h"
#include "src/vector_targets.h"

namespace nucert::harness {
namespace {

const bool kRegistered = register_properties(
    {"Production", [] { return std::make_unique<ProductionSubject>(); }, Level::kExact});

const Terms kExactTerms{whole_contract("nucert"), Level::kExact};

void expect_contract_cases(Subject& subject) {
  std::size_t cases = 0;
  for (const auto& trial :
       read_case_file(open_file(NUCERT_CORPUS "/cases/contract.jsonl")).trials) {
    for (const StoredCase& stored : trial) {
      ASSERT_EQ(subject.answer(stored.request).tokens, stored.expected.value().tokens)
          << "line " << cases + 1;
      ++cases;
    }
  }
  EXPECT_EQ(cases, 193);
}

TEST(ContractCases, AreAnsweredByTheReference) {
  ReferenceSubject subject;
  expect_contract_cases(subject);
}

TEST(ContractCases, AreAnsweredByTheSamplerInEveryFloatingPointMode) {
  for (unsigned mode = 0; mode < kFloatModes; ++mode) {
    ProductionSubject subject;
    subject.call_in(static_cast<FloatMode>(mode));
    expect_contract_cases(subject);
  }
}

TEST(FloatingPointMode, IsGivenBack) {
  const ScopedFloatMode mode(FloatMode::kUpward);
  EXPECT_EQ(top_p_sampling({{0, 0, 0}}, {0.5}, 0.9, -1, 1), std::vector<Token>{1});
  volatile double one = 1;
  EXPECT_GT(one + 1e-30, 1);
}

// The first target is judged, and the others must answer just as it did.
TEST(VectorTargets, GiveIdenticalAnswers) {
  const RowFile real = read_row_file(open_file(NUCERT_CORPUS "/real/gpt2.npy"), {});
  Material material{.real_rows = {real.count, real.row}};
  for (const auto& file : std::filesystem::directory_iterator(NUCERT_CORPUS "/cases")) {
    if (file.path().stem() == "scenarios") continue;  // The sampler has no scheduler.
    for (Trial& trial : trials_of(read_case_file(open_file(file.path()))))
      material.stored.push_back(std::move(trial));
  }
  const Plan plan(kExactTerms, Effort::kQuick, 2, material);
  const std::vector<detail::VectorTarget> targets = detail::vector_targets();
  ASSERT_GT(targets.size(), 1);
  ProductionSubject subject;
  for (std::uint64_t index = 0; index < plan.size(); ++index) {
    const Trial trial = plan.at(index).trial.value();
    std::vector<Reply> first;
    for (std::size_t turn = 0; turn < targets.size(); ++turn) {
      const detail::VectorTarget target = targets[(index + turn) % targets.size()];
      detail::use_vector_target(target);
      const std::vector<Reply> replies = ask(subject, trial);
      if (first.empty()) first = replies;
      for (std::size_t i = 0; i < replies.size(); ++i)
        ASSERT_EQ(replies[i].tokens, first[i].tokens) << target.name << " on trial " << index;
    }
    ASSERT_TRUE(assess(trial, first, kExactTerms).failures.empty()) << "trial " << index;
  }
  detail::use_vector_target(targets.front());

  const StageCounts& counts = subject.stage_counts();
  EXPECT_GT(counts.float32, 1000) << "the generators must reach every stage";
  EXPECT_GT(counts.float64, 1000);
  EXPECT_GT(counts.multiprecision, 1000);
  EXPECT_EQ(counts.most_bits, detail::kPrecisions.back());
}

Verdict verdict_without(detail::Bound bound) {
  detail::ignored_bound = bound;
  ProductionSubject subject;
  const Verdict verdict =
      decide(certify(subject, kExactTerms, Effort::kQuick, 1, {.fail_fast = true})).verdict;
  detail::ignored_bound = detail::Bound::kNone;
  return verdict;
}

TEST(ErrorBounds, OfFloat32AreNeeded) {
  EXPECT_EQ(verdict_without(detail::Bound::kFloat32), Verdict::kRejected);
}
TEST(ErrorBounds, OfFloat64AreNeeded) {
  EXPECT_EQ(verdict_without(detail::Bound::kFloat64), Verdict::kRejected);
}
TEST(ErrorBounds, OfDoubleDoublesAreNeeded) {
  EXPECT_EQ(verdict_without(detail::Bound::kDoubleDouble), Verdict::kRejected);
}
TEST(ErrorBounds, OfTheLastStageAreNeeded) {
  EXPECT_EQ(verdict_without(detail::Bound::kBigIntegers), Verdict::kRejected);
}

// Long rows with a wide nucleus take a path of their own, and the bounds are tightest there. So
// top_p and the draws go at every distance from true boundaries. Returns the wrong answers.
std::size_t wrong_answers_on_wide_rows() {
  Random random(1);
  Sampler sampler;
  std::size_t wrong = 0;
  const auto near = [&](double boundary) {
    const double offset =
        (random.unit() - 0.5) * std::ldexp(1.0, -static_cast<int>(random.between(18, 36)));
    return std::clamp(random.one_in(12) ? boundary : boundary + offset, 1e-9, 1 - 1e-9);
  };
  const std::vector<detail::VectorTarget> targets = detail::vector_targets();
  for (std::size_t round = 0; round < 48; ++round) {
    detail::use_vector_target(targets[round % 2 == 0 ? 0 : random.below(targets.size())]);
    // A coarse grain makes ties, and the coarsest makes all equal.
    const double grain = random.pick({0x1p-16, 0x1p-16, 0.125, 1.0, 64.0});
    Values row(random.between(8193, 20000));
    for (double& logit : row)
      logit = grain * std::round(4 * (random.unit() + random.unit()) / grain);
    if (random.one_in(4)) std::sort(row.begin(), row.end());
    if (random.one_in(4)) std::fill_n(row.begin() + 4000, 4192, -INFINITY);
    if (random.one_in(4)) row[random.below(row.size())] = 13;
    const std::vector<float> floats(row.begin(), row.end());
    const RowView view = random.one_in(4) ? RowView(row) : RowView(floats);
    const double temperature = random.pick({1.0, 1.0, 0.7, 3.0});

    reference::ExactStep rough(
        row, {.top_p = random.pick({0.3, 0.6, 0.9, 0.99}), .temperature = temperature});
    const double top_p = near(rough.rank_cumulative(rough.scan().size() - 1));
    reference::ExactStep exact(row, {.top_p = top_p, .temperature = temperature});
    for (int turn = 0; turn < 40; ++turn) {
      const double draw = near(exact.scan_cumulative(random.below(exact.scan().size())));
      wrong += sampler.sample(view, {top_p, temperature}, draw) != exact.sample(draw);
    }
  }
  detail::use_vector_target(targets.front());
  return wrong;
}

TEST(WideNuclei, AreExactNearTheirBoundaries) {
  EXPECT_EQ(wrong_answers_on_wide_rows(), 0);
  detail::ignored_bound = detail::Bound::kFloat32;
  EXPECT_GT(wrong_answers_on_wide_rows(), 100) << "the rows must need the bound";
  detail::ignored_bound = detail::Bound::kNone;
}

TEST(PrecisionLimit, IsAnErrorAndNeverAGuess) {
  Random random(1);
  const NearMidpoint hard = make_near_midpoint(56, random);
  EXPECT_THROW(Sampler().nucleus(hard.logits, {.top_p = hard.threshold}), PrecisionLimit);
}

}  // namespace
}  // namespace nucert::harness
