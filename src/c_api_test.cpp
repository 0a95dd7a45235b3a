// What only the C API can get wrong. Its answers are certified through tests/subjects/c_api.c.
#include <array>
#include <cmath>
#include <memory>
#include <string>

#include <gtest/gtest.h>

#include "nucert/nucert.h"

namespace {

constexpr std::array<float, 4> kLogits = {0, 0, 0, 0};
constexpr nucert_row kRow = {kLogits.data(), kLogits.size(), NUCERT_F32};

class CApi : public testing::Test {
 protected:
  ~CApi() override { nucert_sampler_free(sampler); }

  void expect_refusal(nucert_status status, const std::string& message) const {
    EXPECT_EQ(status, NUCERT_INVALID_INPUT);
    EXPECT_NE(std::string(nucert_error(sampler)).find(message), std::string::npos)
        << nucert_error(sampler);
  }

  nucert_sampler* sampler = nucert_sampler_new(2);
  nucert_options half = nucert_top_p(0.5);
  std::int32_t token = -7;
  const std::int32_t* ids = nullptr;
  std::size_t count = 0;
};

TEST_F(CApi, GivesTheDetailsAndFilters) {
  double log_probability = 0;
  ASSERT_EQ(
      nucert_sample_in_detail(sampler, kRow, half, 0.5, &token, &log_probability, &ids, &count),
      NUCERT_OK);
  EXPECT_EQ(token, 1);
  EXPECT_NEAR(log_probability, std::log(0.5), 1e-12);
  EXPECT_EQ(std::vector(ids, ids + count), (std::vector{0, 1}));

  std::array<float, 4> out{};
  ASSERT_EQ(nucert_filter(sampler, kRow, nucert_top_p(0.75), out.data(), &count), NUCERT_OK);
  EXPECT_EQ(count, 3);
  EXPECT_EQ(out, (std::array<float, 4>{0, 0, 0, -INFINITY}));
}

TEST_F(CApi, NamesWhatItRefusesAndThenForgetsIt) {
  expect_refusal(nucert_sample(sampler, kRow, nucert_top_p(2), 0, &token), "top_p must be");
  expect_refusal(nucert_sample(sampler, kRow, half, 0, nullptr), "token is NULL");
  expect_refusal(nucert_sample(sampler, {nullptr, 4, NUCERT_F32}, half, 0, &token), "data is NULL");
  expect_refusal(nucert_sample(sampler, {kLogits.data(), 4, 9}, half, 0, &token), "dtype");
  expect_refusal(nucert_nucleus(sampler, kRow, {1, 1, 0, -1, 0}, &ids, &count), "input");
  expect_refusal(nucert_nucleus(sampler, kRow, {1, 1, 0, 0, 2}, &ids, &count), "scan");
  EXPECT_EQ(token, -7);
  EXPECT_EQ(nucert_sample(nullptr, kRow, half, 0, &token), NUCERT_INVALID_INPUT);
  EXPECT_STREQ(nucert_error(nullptr), "the sampler is NULL");
  EXPECT_EQ(nucert_sample(sampler, kRow, half, 0, &token), NUCERT_OK);
  EXPECT_STREQ(nucert_error(sampler), "");
}

TEST_F(CApi, LooksOnlyAtTheRowsThatItConsumes) {
  const std::array<nucert_row, 2> rows = {kRow, {nullptr, 4, 99}};
  const std::array<double, 2> draws = {0.75, 0.75};
  std::array<std::int32_t, 2> tokens{};
  const auto generate = [&](std::int64_t eos) {
    return nucert_generate(sampler, rows.data(), 2, draws.data(), 2, half, eos, 9, tokens.data(),
                           &count);
  };
  EXPECT_EQ(generate(1), NUCERT_OK);
  EXPECT_EQ(count, 1);
  expect_refusal(generate(0), "step 1: the row's data is NULL");
}

TEST_F(CApi, FailsABadRowOfABatchAlone) {
  const std::array<nucert_options, 3> options = {half, nucert_top_p(0), half};
  const std::array<double, 3> draws = {0, 0, 0.5};
  std::array<std::int32_t, 3> tokens{};
  expect_refusal(
      nucert_sample_batch(sampler, kRow, 3, 0, options.data(), draws.data(), tokens.data()),
      "top_p");
  EXPECT_EQ(tokens, (std::array{0, -1, 1}));
  EXPECT_STREQ(nucert_row_error(sampler, 1), nucert_error(sampler));
  EXPECT_STREQ(nucert_row_error(sampler, 2), "");
  EXPECT_STREQ(nucert_row_error(sampler, 3), "");
}

TEST_F(CApi, TurnsOtherExceptionsIntoStatuses) {
  EXPECT_EQ(nucert_sample_batch(sampler, kRow, std::size_t{1} << 54, 0, &half, &half.top_p, &token),
            NUCERT_OUT_OF_MEMORY);
  EXPECT_EQ(nucert_sample_batch(sampler, kRow, SIZE_MAX, 0, &half, &half.top_p, &token),
            NUCERT_INTERNAL_ERROR);
}

}  // namespace
