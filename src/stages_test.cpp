// The shortcuts that only long rows take, against the reference. Thresholds go at every distance
// from true boundaries, and each test also shows that its rows need the bound that it is about.
#include <algorithm>
#include <cmath>
#include <functional>
#include <random>

#include <gtest/gtest.h>

#include "nucert/sampler.h"
#include "reference/exact.h"
#include "src/test_switches.h"
#include "src/vector_targets.h"

namespace nucert::detail {
namespace {

using Doubles = std::vector<double>;

class Stages : public testing::Test {
 protected:
  struct Example {
    std::vector<float> row;
    Chain chain;
    std::vector<Bias> biases;
    double draw;
    Token token;
    std::size_t kept;
  };

  double unit() { return uniform_draw(generator); }
  std::size_t below(std::size_t count) { return generator() % count; }
  double pick(std::initializer_list<double> values) { return values.begin()[below(values.size())]; }

  // Its logits are multiples of the grain. Few distinct values keep the reference quick.
  std::vector<float> noise(double middle, double spread, double grain) {
    std::vector<float> row(8193 + below(4000));
    for (float& logit : row) {
      const double normal = 2 * (unit() + unit() + unit()) - 3;
      logit = static_cast<float>(middle + grain * std::round(spread * normal / grain));
    }
    return row;
  }

  // Within 2^-bits of the boundary, for some number of bits in the range; or on it.
  double near(double boundary, int least_bits, int most_bits) {
    const int bits = least_bits + static_cast<int>(below(most_bits - least_bits + 1));
    const double offset = below(8) == 0 ? 0 : std::ldexp(unit() - 0.5, -bits);
    return std::clamp(boundary + offset, 1e-9, std::nextafter(1.0, 0.0));
  }

  static reference::Settings settings_of(const Chain& chain, const std::vector<Bias>& biases) {
    reference::Settings settings{.top_p = chain.top_p,
                                 .temperature = chain.temperature,
                                 .top_k = chain.top_k,
                                 .scan = static_cast<reference::Scan>(chain.scan),
                                 .min_p = chain.min_p};
    for (const auto [token, bias] : biases) settings.logit_bias.push_back({token, bias});
    return settings;
  }

  // Adds examples whose top_p is near the cut that the chain's makes, and whose draws are near
  // boundaries too.
  void add_near(const std::vector<float>& row, Chain chain, int least_bits, int most_bits,
                const std::vector<Bias>& biases = {}) {
    const Doubles wide(row.begin(), row.end());
    reference::ExactStep first(wide, settings_of(chain, biases));
    const double boundary = first.rank_cumulative(first.kept_after(reference::Link::kTopP) - 1);
    for (int turn = 0; turn < 3; ++turn) {
      if (chain.top_p < 1) chain.top_p = near(boundary, least_bits, most_bits);
      add(row, chain, least_bits, most_bits, biases);
    }
  }

  void add(const std::vector<float>& row, const Chain& chain, int least_bits, int most_bits,
           const std::vector<Bias>& biases = {}) {
    const Doubles wide(row.begin(), row.end());
    reference::ExactStep exact(wide, settings_of(chain, biases));
    for (int turn = 0; turn < 3; ++turn) {
      const double draw =
          near(exact.scan_cumulative(below(exact.scan().size())), least_bits, most_bits);
      examples.push_back(
          {row, chain, biases, draw, static_cast<Token>(exact.sample(draw)), exact.scan().size()});
    }
  }

  // Each example runs on every target, and on some of them as doubles.
  std::size_t wrong_answers(Bound ignored) {
    ignored_bound = ignored;
    std::size_t wrong = 0;
    std::size_t call = 0;
    for (const VectorTarget target : vector_targets()) {
      use_vector_target(target);
      for (Example& example : examples) {
        const Doubles wide(example.row.begin(), example.row.end());
        const RowView row = ++call % 7 == 0 ? RowView(wide) : RowView(example.row);
        example.chain.logit_bias = example.biases;
        wrong += sampler.sample_chain(row, example.chain, example.draw) != example.token ||
                 sampler.nucleus_chain(row, example.chain).size() != example.kept;
      }
    }
    ignored_bound = Bound::kNone;
    return wrong;
  }

  void expect_exact_only_with(Bound bound) {
    EXPECT_EQ(wrong_answers(Bound::kNone), 0);
    EXPECT_GT(wrong_answers(bound), 0) << "the rows must need the bound";
  }

  std::mt19937_64 generator{1};
  std::vector<Example> examples;
  Sampler sampler;
};

TEST_F(Stages, WeighTheTailOfAPeakedRowRoughly) {
  for (int round = 0; round < 12; ++round) {
    std::vector<float> row = noise(pick({-2, -6, -20}), 1, 0.25);
    for (int peak = 0; peak < 5; ++peak) row[below(row.size())] = static_cast<float>(12 + unit());
    add_near(row, {.top_p = pick({0.3, 0.6, 0.8}), .temperature = pick({1, 0.7})}, 10, 30);
  }
  expect_exact_only_with(Bound::kRoughTail);
}

TEST_F(Stages, FindTheCutOfAnyShapeOfRow) {
  for (int round = 0; round < 24; ++round) {
    std::vector<float> row = noise(0, pick({1, 2.5, 4, 6}), pick({0x1p-6, 0.125}));
    if (round % 4 == 1) std::ranges::sort(row);
    if (round % 4 == 2) std::fill_n(row.begin() + 100, pick({3000, 8000}), -INFINITY);
    add_near(row,
             {.top_p = pick({0.2, 0.9, 0.9, 0.99}),
              .top_k = static_cast<std::int64_t>(pick({0, 0, 0, 20, 60, 3000})),
              .min_p = pick({0, 0, 0.01}),
              .scan = round % 3 == 0 ? Scan::kRank : Scan::kId},
             16, 50);
  }
  expect_exact_only_with(Bound::kFloat32);
}

// Far from 0 a float has few bits for the fraction, so rounding a biased logit moves its weight.
TEST_F(Stages, AllowForEditsThatAreRoundedToFloats) {
  for (int round = 0; round < 12; ++round) {
    const std::vector<float> row = noise(pick({0, 1000}), pick({1, 4}), 0.125);
    std::vector<Bias> biases;
    for (std::int64_t token = 0; token < 8000; token += 400)
      biases.push_back({token, pick({12.1, 12.1 + 1e-9, 12 * unit()})});
    add_near(row, {.top_p = pick({0.5, 0.9, 1}), .top_k = round % 3 == 0 ? 10 : 0}, 14, 26, biases);
  }
  expect_exact_only_with(Bound::kRoundedEdits);
}

// The first leader's share is 1 / (2 + tail).
TEST_F(Stages, BoundTheTailOfTiedLeaders) {
  for (int round = 0; round < 40; ++round) {
    std::vector<float> row(300, -INFINITY);
    const double depth = pick({15, 15, 25, 38});
    for (std::size_t token = 10; token < 15; ++token)
      row[token] = static_cast<float>(-depth - 3 * unit());
    row[7] = row[200] = 0;
    add(row, {.top_p = 0.5}, 2, 60);
    add_near(row, {.top_p = 0.4}, 30, 54);
  }
  expect_exact_only_with(Bound::kFaintTail);
}

// The leaders are far from 0, so the rounding of an edit is the largest error of their tail.
TEST_F(Stages, AllowForRoundedEditsInTheTailOfTiedLeaders) {
  for (int round = 0; round < 20; ++round) {
    std::vector<float> row(300, -INFINITY);
    row[7] = row[200] = 8000;
    row[10] = 7985;
    std::vector<Bias> biases = {{10, unit()}};
    if (round % 4 == 0) biases.push_back({7, 1e-5 * unit()});
    add_near(row, {.top_p = 0.4}, 34, 44, biases);
  }
  expect_exact_only_with(Bound::kRoundedEdits);
}

// The first token's share rounds to 1 - 2^-53 only if the rest is under 3 * 2^-54 of the whole.
TEST_F(Stages, SumATinyRestByItself) {
  for (int round = 0; round < 60; ++round) {
    std::vector<float> row(5, 0);
    long double missing = 0x3p-54L / (1 - 0x3p-54L) * (1 + std::ldexp(unit() - 0.5, -46));
    for (std::size_t token = 1; token < row.size(); ++token) {
      row[token] =
          static_cast<float>(std::log(token + 1 < row.size() ? missing * 0.9999 : missing));
      missing -= std::exp(static_cast<long double>(row[token]));
    }
    add(row, {.top_p = 1 - 0x1p-53}, 50, 54);
  }
  for (const double gap : {1e-5, 1e-8, 1e-11, 1e-13, 1e-15})
    add_near(noise(0, 9, 0.0625), {.top_p = 1 - gap}, 45, 54);
  expect_exact_only_with(Bound::kFloat64Rest);
}

TEST_F(Stages, NeedNoBigIntegersForOrdinaryRows) {
  sampler.set_work_limit(0);
  for (const double spread : {0, 1, 4, 9}) {
    std::vector<float> row = noise(0, spread, 0x1p-6);
    row.resize(8200);
    for (const double top_p : {0.5, 0.9, 1 - 1e-8, 1 - 1e-13})
      add_near(row, {.top_p = top_p}, 60, 60);
    row[5] = row[5000] = 80;
    add(row, {.top_p = 0.5}, 60, 60);
  }
  EXPECT_EQ(wrong_answers(Bound::kNone), 0);
}

}  // namespace
}  // namespace nucert::detail
