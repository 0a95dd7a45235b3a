// What only the C API can get wrong. Its answers are certified through tests/subjects/c_api.c.
#include <array>
#include <cmath>
#include <memory>
#include <string>
#include <vector>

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

struct CChain : CApi {
  CChain() { EXPECT_EQ(nucert_chain_init(&chain, sizeof chain), NUCERT_OK); }

  std::vector<std::int32_t> kept(std::vector<double> logits) {
    EXPECT_EQ(nucert_nucleus_chain(sampler, {logits.data(), logits.size(), NUCERT_F64}, &chain,
                                   &ids, &count),
              NUCERT_OK)
        << nucert_error(sampler);
    return {ids, ids + count};
  }

  nucert_chain chain{};
  double log_probability = 0;
};

TEST_F(CChain, RunsItsLinksInTheirOrder) {
  const std::vector logits = {std::log(0.5), std::log(0.3), std::log(0.1), std::log(0.1)};
  chain.top_p = 0.6;
  chain.min_p = 0.3;
  EXPECT_EQ(kept(logits), (std::vector{0, 1}));
  const std::array<std::int32_t, 2> links = {NUCERT_LINK_MIN_P, NUCERT_LINK_TOP_P};
  chain.links = links.data();
  chain.link_count = 2;
  EXPECT_EQ(kept(logits), std::vector{0});
  chain.link_count = 0;
  EXPECT_EQ(kept(logits).size(), 4);
}

TEST_F(CChain, GivesEachPenaltyItsOwnHistory) {
  const std::array<std::int64_t, 2> history = {0, 1};
  chain.min_p = 1;
  chain.prompt_tokens = history.data();
  chain.output_tokens = history.data() + 1;
  chain.prompt_token_count = chain.output_token_count = 1;
  const nucert_chain off = chain;
  for (const auto& [penalty, reads] :
       {std::pair(&nucert_chain::repetition_penalty, &nucert_chain::repetition_reads),
        std::pair(&nucert_chain::presence_penalty, &nucert_chain::presence_reads),
        std::pair(&nucert_chain::frequency_penalty, &nucert_chain::frequency_reads)}) {
    chain = off;
    chain.*penalty = 2;
    chain.*reads = NUCERT_READS_OUTPUT;
    EXPECT_EQ(kept({1, 1, 1}), (std::vector{0, 2}));
    chain.*reads = NUCERT_READS_ALL;
    EXPECT_EQ(kept({1, 1, 1}), std::vector{2});
    chain.window = 1;
    EXPECT_EQ(kept({1, 1, 1}), (std::vector{0, 2}));
  }
}

TEST_F(CChain, GivesLogProbabilitiesAtItsPointAndFilters) {
  const nucert_token_bias ban = {0, -INFINITY};
  chain.logit_bias = &ban;
  chain.logit_bias_count = 1;
  chain.top_k = 2;
  for (const auto& [point, tokens] : std::vector<std::pair<std::int32_t, int>>{
           {NUCERT_POINT_RAW, 4}, {NUCERT_LINK_LOGIT_BIAS, 3}, {NUCERT_POINT_FINAL, 2}}) {
    chain.logprobs = point;
    ASSERT_EQ(nucert_sample_chain(sampler, kRow, &chain, 0.75, &token, &log_probability),
              NUCERT_OK);
    EXPECT_EQ(token, 2);
    EXPECT_NEAR(log_probability, -std::log(tokens), 1e-12);
  }
  std::array<float, 4> out{};
  ASSERT_EQ(nucert_filter_chain(sampler, kRow, &chain, out.data(), &count), NUCERT_OK);
  EXPECT_EQ(out, (std::array<float, 4>{-INFINITY, 0, 0, -INFINITY}));
}

TEST_F(CChain, PenalisesTheTokensOfItsOwnLoop) {
  const std::array rows = {kRow, kRow, kRow};
  const std::array<double, 3> draws{};
  std::array<std::int32_t, 3> tokens{};
  std::array<double, 3> logs{};
  chain.presence_penalty = chain.min_p = 1;
  for (double* const out : {static_cast<double*>(nullptr), logs.data()}) {
    ASSERT_EQ(nucert_generate_chain(sampler, rows.data(), 3, draws.data(), 3, &chain, -1, 9,
                                    tokens.data(), out, &count),
              NUCERT_OK);
    EXPECT_EQ(tokens, (std::array{0, 1, 2}));
  }
  EXPECT_NEAR(logs[2], std::log(0.5), 1e-12);
}

TEST_F(CChain, NamesWhatItRefuses) {
  const auto expect_named = [&](auto member, auto value, const char* message) {
    nucert_chain bad = chain;
    bad.*member = value;
    expect_refusal(nucert_sample_chain(sampler, kRow, &bad, 0, &token, &log_probability), message);
  };
  expect_named(&nucert_chain::size, 0U, "nucert_chain_init");
  expect_named(&nucert_chain::min_p, 2, "min_p must be");
  expect_named(&nucert_chain::window, -1, "window must be");
  expect_named(&nucert_chain::presence_reads, 2, "presence_reads must be");
  expect_named(&nucert_chain::logprobs, 8, "logprobs must be");
  expect_named(&nucert_chain::logit_bias_count, 1U, "logit_bias is NULL");
  expect_named(&nucert_chain::output_token_count, 1U, "output_tokens is NULL");
  expect_named(&nucert_chain::link_count, 1U, "links is NULL");
  const std::array<std::int32_t, 9> links = {NUCERT_LINK_TOP_P, NUCERT_LINK_LOGIT_BIAS, 8};
  chain.links = links.data();
  expect_named(&nucert_chain::link_count, 2U, "edits must come first");
  expect_named(&nucert_chain::link_count, 3U, "a link must be");
  expect_named(&nucert_chain::link_count, 9U, "link_count must be");
  expect_refusal(nucert_sample_chain(sampler, kRow, nullptr, 0, &token, nullptr), "chain is NULL");
  EXPECT_EQ(nucert_chain_init(&chain, 8), NUCERT_INVALID_INPUT);
  EXPECT_EQ(token, -7);
}

TEST_F(CChain, TakesABatchOfLaterChainsUnlessTheySetANewMember) {
  struct Later {
    nucert_chain known;
    double added = 7;
  };
  std::array<Later, 3> chains;
  for (Later& later : chains) ASSERT_EQ(nucert_chain_init(&later.known, sizeof later), NUCERT_OK);
  chains[1].added = 1;
  chains[2].known.top_k = 2;
  const std::array draws = {0.9, 0.9, 0.9};
  std::array<std::int32_t, 3> tokens{};
  std::array<double, 3> logs{};
  expect_refusal(nucert_sample_batch_chain(sampler, kRow, 3, 0, &chains[0].known, draws.data(),
                                           tokens.data(), logs.data()),
                 "later version");
  EXPECT_EQ(tokens, (std::array{3, -1, 1}));
  EXPECT_TRUE(std::isnan(logs[1]));
  EXPECT_NEAR(logs[2], std::log(0.5), 1e-12);
}

// The first two tokens' share is exactly the midpoint below 0.5, which only exact sums can show.
TEST_F(CChain, StopsAtTheWorkLimit) {
  const std::array probs = {0.5 - 0x1p-54, 0x1p-55, 0.5, 0x1p-55};
  const nucert_row row = {probs.data(), probs.size(), NUCERT_F64};
  const double draw = 0.5 - 0x1p-54;
  chain.input = NUCERT_PROBS;
  nucert_set_work_limit(sampler, 0);
  EXPECT_EQ(nucert_sample_chain(sampler, row, &chain, draw, &token, nullptr), NUCERT_WORK_LIMIT);
  EXPECT_EQ(nucert_sample_batch_chain(sampler, row, 1, 0, &chain, &draw, &token, nullptr),
            NUCERT_WORK_LIMIT);
  nucert_set_work_limit(sampler, UINT64_MAX);
  EXPECT_EQ(nucert_sample_chain(sampler, row, &chain, draw, &token, nullptr), NUCERT_OK);
  EXPECT_EQ(token, 1);
}

}  // namespace
