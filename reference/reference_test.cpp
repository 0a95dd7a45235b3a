#include <cmath>
#include <numeric>
#include <random>

#include <gtest/gtest.h>

#include "reference/exact.h"
#include "reference/interval.h"
#include "reference/masses.h"
#include "reference/plain.h"

namespace nucert::reference {
namespace {

using Doubles = std::vector<double>;

struct RandomStep {
  explicit RandomStep(std::uint64_t seed) : generator(seed) {
    row.resize(1 + generator() % 40);
    for (double& logit : row) logit = seed % 3 == 0 ? std::round(6 * unit()) : 12 * unit();
    settings = {1 - unit(), seed % 4 == 0 ? 0.7 : 1, seed % 5 == 0 ? 4 : 0, Input::kLogits,
                seed % 2 == 0 ? Scan::kId : Scan::kRank};
  }
  double unit() { return static_cast<double>(generator() >> 11) * 0x1p-53; }

  std::mt19937_64 generator;
  Doubles row;
  Settings settings;
};

// Each case is put just clear of a boundary, so agreement is not only for easy ones.
TEST(PlainStep, AgreesWithTheOracleWhereverTheMarginExceedsRounding) {
  constexpr double kMargin = 1e-13;
  for (std::uint64_t seed = 0; seed < 3000; ++seed) {
    RandomStep step(seed);
    ExactStep first(step.row, step.settings);
    step.settings.top_p = std::min(
        first.rank_cumulative(first.scan().size() - 1) + (seed % 7 < 3 ? kMargin : -kMargin), 1.0);
    ExactStep exact(step.row, step.settings);
    const PlainStep<double> plain(step.row, step.settings);
    ASSERT_EQ(plain.nucleus(), exact.nucleus()) << seed;
    const double edge = exact.scan_cumulative(step.generator() % exact.scan().size());
    for (const double draw : {edge - kMargin, edge + kMargin}) {
      ASSERT_TRUE(draw >= 1 || plain.sample(draw) == exact.sample(draw)) << seed;
    }
  }
}

TEST(PlainStep, DiffersOnABoundaryAndNeedsTheFallback) {
  const Doubles ten(10);
  EXPECT_EQ(ExactStep(ten, {.top_p = 0.8}).nucleus().size(), 8);
  EXPECT_EQ(PlainStep<double>(ten, {.top_p = 0.8}).nucleus().size(), 9);
  const double last_draw = std::nextafter(1.0, 0.0);
  int fallbacks = 0;
  for (Id length = 1; length < 100; ++length) {
    const PlainStep<double> plain(Doubles(length), {});
    fallbacks += plain.falls_back(last_draw) ? 1 : 0;
    EXPECT_EQ(plain.sample(last_draw), length - 1);
  }
  EXPECT_GT(fallbacks, 0);
}

// For equal logits the cumulative value is a quotient of integers, which IEEE division rounds once.
TEST(ExactStep, RoundsAsIeeeDivisionDoes) {
  for (std::size_t length = 1; length < 80; ++length) {
    const Doubles row(length, -3.7);
    ExactStep step(row, {});
    for (std::size_t place = 0; place < length; ++place) {
      ASSERT_EQ(step.rank_cumulative(place),
                static_cast<double>(place + 1) / static_cast<double>(length));
    }
  }
}

// Long rows are first tried in extended precision, which must never change an answer.
TEST(ExactStep, DecidesLongRowsAsItsIntervalsDo) {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    RandomStep step(seed);
    while (step.row.size() < 600) step.row.push_back(12 * step.unit());
    step.settings.top_k = 0;
    const std::size_t size = 300 + step.generator() % 200;
    const double boundary = ExactStep(step.row, step.settings).rank_cumulative(size - 1);
    for (const double top_p : {boundary, std::nextafter(boundary, 1.0), boundary - 1e-11}) {
      step.settings.top_p = top_p;
      ExactStep exact(step.row, step.settings);
      ASSERT_EQ(exact.scan().size(), top_p > boundary ? size + 1 : size) << seed;
      const std::size_t place = step.generator() % 100;
      const double edge = exact.scan_cumulative(place);
      for (const double draw : {edge, std::nextafter(edge, 0.0), edge - 1e-11, edge + 1e-11})
        ASSERT_EQ(exact.sample(draw), exact.scan()[draw < edge ? place : place + 1]) << seed;
    }
  }
}

TEST(NarrowExp, ContainsMpfisIntervalAndIsHardlyWider) {
  using Number = Interval<32>;
  RandomStep step(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const Number low = Number(-std::ldexp(step.unit(), trial % 24 - 4)) / 3;
    const Number exponent(lower(low),
                          upper(low + (trial % 3 == 0 ? 0 : std::ldexp(1.5, -trial % 99))));
    const Number tight = exp(exponent);
    const Number found = narrow_exp(exponent);
    ASSERT_TRUE(subset(tight, found)) << trial;
    ASSERT_LE(width(found), 4 * width(tight)) << trial;
  }
  EXPECT_TRUE(singleton(narrow_exp(Number(0))));
}

TEST(Rank, IsAStableSortAtEveryLength) {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    RandomStep step(seed);
    const Doubles odd = {0.0, -0.0, 5e-324, -5e-324, 1e308, -1e308, -INFINITY, 1, -1};
    while (step.row.size() < 40 * seed) {
      const double any = std::ldexp(step.unit() - 0.5, static_cast<int>(step.generator() % 40));
      step.row.push_back(step.generator() % 3 == 0 ? odd[step.generator() % odd.size()] : any);
    }
    std::vector<Id> expected(step.row.size());
    std::iota(expected.begin(), expected.end(), 0);
    std::erase_if(expected, [&](Id id) { return std::isinf(step.row[id]); });
    std::stable_sort(expected.begin(), expected.end(),
                     [&](Id a, Id b) { return step.row[a] > step.row[b]; });
    ASSERT_EQ(rank(step.row, Input::kLogits), expected) << seed;
  }
}

TEST(Masses, AreWithinTheirBoundOfTheOracle) {
  for (std::uint64_t seed = 0; seed < 500; ++seed) {
    const RandomStep step(seed);
    ExactStep exact(step.row, step.settings);
    const std::vector<Mass> sums =
        running_sums(weights(step.row, exact.ranking(), Input::kLogits, step.settings.temperature));
    for (std::size_t place = 0; place < exact.ranking().size(); ++place) {
      ASSERT_LE(std::abs(sums[place + 1] / sums.back() - exact.rank_cumulative(place)),
                0x1p-54L + kMassError);
    }
  }
}

}  // namespace
}  // namespace nucert::reference
