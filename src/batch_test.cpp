#include "nucert/batch.h"

#include <cmath>
#include <random>

#include <gtest/gtest.h>

namespace nucert {
namespace {

constexpr std::size_t kRows = 40;
constexpr std::size_t kLength = 1500;
constexpr std::size_t kStride = 1507;

struct BatchTest : testing::Test {
  BatchTest() {
    std::mt19937_64 generator(1);
    for (std::size_t row = 0; row < kRows; ++row) {
      for (std::size_t id = 0; id < kLength; ++id)
        memory[row * kStride + id] = static_cast<float>(6 * uniform_draw(generator));
      settings.push_back({.top_p = 1 - uniform_draw(generator),
                          .top_k = static_cast<std::int64_t>(row % 3 * 100)});
      // The last double below 1 needs the multiprecision stage, whose tables are shared.
      draws.push_back(row % 4 == 0 ? std::nextafter(1.0, 0.0) : uniform_draw(generator));
    }
  }

  std::vector<float> memory = std::vector<float>(kRows * kStride, NAN);
  BatchView rows{{memory.data(), kLength}, kRows, kStride};
  std::vector<Settings> settings;
  std::vector<double> draws;
  std::vector<Token> tokens = std::vector<Token>(kRows);
  std::vector<std::string> errors = std::vector<std::string>(kRows, "stale");
};

TEST_F(BatchTest, GivesEachRowItsOwnAnswerOnAnyNumberOfThreads) {
  for (const unsigned threads : {5U, 2U, 1U}) {
    BatchSampler batch(threads);
    for (int repeat = 0; repeat < 5; ++repeat) {
      ASSERT_EQ(batch.sample(rows, settings, draws, tokens, errors), 0);
      for (std::size_t row = 0; row < kRows; ++row)
        ASSERT_EQ(tokens[row], Sampler().sample(rows[row], settings[row], draws[row]));
    }
  }
}

TEST_F(BatchTest, ABadRowFailsAlone) {
  memory[3 * kStride + 9] = NAN;
  settings[7].top_p = 0;
  EXPECT_EQ(BatchSampler(2).sample(rows, settings, draws, tokens, errors), 2);
  EXPECT_EQ(errors[3], "logits: token 9 is NaN; a logit must be finite or -inf");
  for (std::size_t row = 0; row < kRows; ++row) {
    EXPECT_EQ(tokens[row] == -1, row == 3 || row == 7);
    EXPECT_EQ(errors[row].empty(), tokens[row] != -1);
  }
}

TEST_F(BatchTest, RefusesSpansOfTheWrongLength) {
  draws.pop_back();
  EXPECT_THROW(BatchSampler().sample(rows, settings, draws, tokens, errors), InvalidInput);
}

TEST_F(BatchTest, RunsAnyOtherCall) {
  std::vector<std::size_t> sizes(kRows);
  BatchSampler(3).for_each_row(errors, [&](Sampler& sampler, std::size_t row) {
    sizes[row] = sampler.nucleus(rows[row], settings[row]).size();
  });
  for (std::size_t row = 0; row < kRows; ++row)
    EXPECT_EQ(sizes[row], Sampler().nucleus(rows[row], settings[row]).size());
}

}  // namespace
}  // namespace nucert
