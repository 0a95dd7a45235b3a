#include "harness/mutate/mutator.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "harness/links/links.h"
#include "harness/mutate/decoder.h"
#include "harness/mutate/raw_input.h"
#include "reference/exact.h"

namespace nucert::harness::fuzz {
namespace {

constexpr int kChildren = 2000;

std::size_t leave_bytes(std::uint8_t* /*data*/, std::size_t size,
                        std::size_t /*capacity*/) {  // NOLINT(readability-non-const-parameter)
  return size;
}

class Mutator : public testing::Test {
 protected:
  Random random{1};
  const MutationTools tools{random, {}, 2048, leave_bytes};
  const Terms terms{whole_contract("any"), Level::kExact};
  const RawInput plain{.runs = {{0.25}, {-1.5}, {2.125}, {0.75}, {-0.375}},
                       .draws = {0.3},
                       .settings = {.top_p = 0.9},
                       .options = {static_cast<std::uint32_t>(Op::kSample)}};
};

TEST_F(Mutator, ARawInputHoldsTheNumbersThemselves) {
  RawInput raw = plain;
  raw.runs.push_back({-INFINITY, 3});
  raw.settings = {.top_p = 0.1 + 0.2,
                  .temperature = 0.7,
                  .top_k = 4,
                  .min_p = 0.05,
                  .logit_bias = {{2, -1.5}, {-1, 7}},
                  .repetition_penalty = 1.1,
                  .chain = {Link::kRepetitionPenalty, Link::kLogitBias, Link::kMinP, Link::kTopK,
                            Link::kTopP, Link::kTemperature},
                  .prompt_tokens = {0, 1},
                  .output_tokens = {3, 3}};
  ASSERT_EQ(read_raw(write_raw(raw)), raw);

  const std::optional<Case> request = case_of(raw, terms);
  ASSERT_TRUE(request);
  EXPECT_EQ(request->rows.at(0),
            Values({0.25, -1.5, 2.125, 0.75, -0.375, -INFINITY, -INFINITY, -INFINITY}));
  EXPECT_EQ(request->draws, raw.draws);
  EXPECT_EQ(request->settings, raw.settings);
}

TEST_F(Mutator, ARawChildKeepsItsParentsNumbersAndFindsTiesUlpsAndBoundaries) {
  RawMutator mutator;
  int keep_most = 0;
  int ties = 0;
  int ulps = 0;
  int cuts_on_a_boundary = 0;
  int draws_on_a_boundary = 0;
  for (int made = 0; made < kChildren; ++made) {
    const RawInput child = read_raw(mutator.child_of(write_raw(plain), terms, tools));
    const auto holds = [&](double logit) {
      return std::ranges::count(child.runs, logit, &Run::logit);
    };
    keep_most += std::ranges::count_if(plain.runs, holds, &Run::logit) >= 4;
    ties += holds(2.125) > 1;
    ulps += holds(std::nextafter(2.125, 3)) + holds(std::nextafter(2.125, 0)) > 0;

    const std::optional<Case> request = case_of(child, terms);
    if (!request || request->longest_row() > 32 || reference::refusal(request->settings) ||
        reference::refusal(request->rows.front(), request->settings))
      continue;
    reference::ExactStep exact(request->rows.front(), request->settings);
    for (std::size_t place = 0; place + 1 < exact.ranking().size(); ++place)
      cuts_on_a_boundary += exact.rank_cumulative(place) == request->settings.top_p;
    for (std::size_t place = 0; place + 1 < exact.scan().size(); ++place)
      draws_on_a_boundary += std::ranges::count(request->draws, exact.scan_cumulative(place)) > 0;
  }
  EXPECT_GT(keep_most, kChildren * 3 / 4);
  EXPECT_GT(ties, 10);
  EXPECT_GT(ulps, 3);
  EXPECT_GT(cuts_on_a_boundary, 30);
  EXPECT_GT(draws_on_a_boundary, 100);
}

TEST_F(Mutator, RawDescendantsReachEveryLinkAndLongRows) {
  RawMutator mutator;
  Bytes input;
  EnumSet<Link> links;
  bool other_chain = false;
  std::size_t longest = 0;
  // A row of 2^16 tokens is paid for by about 10,000 short ones.
  for (int made = 0; made < 100'000; ++made) {
    input = mutator.child_of(input, terms, tools);
    input.resize(std::min(input.size(), tools.capacity));
    const std::optional<Case> request = case_of(read_raw(input), terms);
    if (!request) continue;
    links |= links_on(request->settings);
    other_chain = other_chain || request->settings.chain != Chain();
    longest = std::max(longest, request->longest_row());
  }
  EXPECT_EQ(links, EnumSet<Link>::all());
  EXPECT_TRUE(other_chain);
  EXPECT_GT(longest, 65536U);
}

TEST_F(Mutator, ARecipesChildUsuallyKeepsItsSeed) {
  const Header header{.length = 5, .seed = 12345};
  Bytes parent(sizeof header);
  std::memcpy(parent.data(), &header, sizeof header);
  RecipeMutator mutator;
  int same_seed = 0;
  EnumSet<Link> links;
  for (int made = 0; made < kChildren; ++made) {
    const Recipe child = decode(mutator.child_of(parent, tools), std::array{Structure::kStep});
    same_seed += child.seed == header.seed;
    links |= child.links;
  }
  EXPECT_GT(same_seed, kChildren * 2 / 3);
  EXPECT_LT(same_seed, kChildren);
  EXPECT_EQ(links, EnumSet<Link>::all());
}

TEST_F(Mutator, AFewRecipesAreEverydayCasesAndTheirChildrenAreNot) {
  RecipeMutator mutator(true);
  Bytes latest;
  std::vector<Recipe> everyday;
  for (int made = 0; made < 10 * kChildren; ++made) {
    latest = mutator.child_of(latest, tools);
    const Recipe recipe = decode(latest, std::array{Structure::kStep});
    if (recipe.structure == Structure::kEveryday) everyday.push_back(recipe);
  }
  ASSERT_EQ(everyday.size(), 40);
  EXPECT_GE(std::ranges::min(everyday, {}, &Recipe::length).length, 32000);
  EXPECT_EQ(std::ranges::max(everyday, {}, &Recipe::length).length, kLongestRow);
  EXPECT_LT(std::ranges::min(everyday, {}, &Recipe::nucleus).nucleus, 4);
  EXPECT_GT(std::ranges::max(everyday, {}, &Recipe::nucleus).nucleus, 8192);
}

TEST_F(Mutator, UnmarkedBytesAtTheEndOfAHeaderTurnNoLinkOn) {
  const Bytes stored(sizeof(Header), 0xFF);
  EXPECT_TRUE(decode(stored, std::array{Structure::kStep}).links.empty());
}

}  // namespace
}  // namespace nucert::harness::fuzz
