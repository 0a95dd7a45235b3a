// Every sampler of the catalogue is a change to the plain one, so it must be right by itself. This
// compares it with the oracle, and does not pass through the judge.
#include "harness/catalogue/plain_sampler.h"

#include <algorithm>

#include <gtest/gtest.h>

#include "reference/exact.h"

namespace nucert::harness::catalogue {
namespace {

constexpr Id kTokens = 6;

// The values are continuous, so no case comes within rounding of a boundary.
Case random_loop(Generator& generator) {
  const auto between = [&](double least, double most) {
    return least + (most - least) * uniform(generator, Dtype::kF64);
  };
  const auto below = [&](Id end) { return static_cast<Id>(between(0, static_cast<double>(end))); };
  const auto reads = [&] { return below(2) == 0 ? Reads::kAll : Reads::kOutput; };

  Case request{.op = Op::kGenerate, .max_new_tokens = 4};
  request.settings = {.top_p = between(0.3, 1),
                      .temperature = below(8) == 0 ? 0 : between(0.3, 3),
                      .top_k = below(kTokens),
                      .min_p = between(0, 0.4),
                      .logit_bias = {{below(kTokens), between(-2, 2)}, {kTokens, 1}},
                      .repetition_penalty = between(0.5, 2),
                      .presence_penalty = between(-1, 1),
                      .frequency_penalty = between(-1, 1),
                      .chain = Chain::none(),
                      .history = {reads(), reads(), reads(), below(5)},
                      .prompt_tokens = {below(kTokens), -1, below(kTokens)},
                      .output_tokens = {below(kTokens)}};
  const Chain all;
  std::vector<Link> links(all.begin(), all.end());
  std::ranges::shuffle(links, generator);
  links.resize(links.size() - below(3));
  std::stable_partition(links.begin(), links.end(), reference::is_edit);
  std::vector<Point> points = {Point::kRaw, Point::kFinal};
  for (const Link link : links) {
    request.settings.chain.add(link);
    points.push_back(reference::point_after(link));
  }
  request.settings.logprobs = points[below(std::ssize(points))];
  for (int step = 0; step < request.max_new_tokens; ++step) {
    std::ranges::generate(request.rows.emplace_back(kTokens), [&] { return between(-2, 2); });
    request.draws.push_back(between(0, 1));
  }
  return request;
}

TEST(PlainSampler, AgreesWithTheOracleOnAnyChain) {
  Generator generator(1);
  PlainSampler sampler(whole_contract("plain"), [](Parts&) {});
  for (int trial = 0; trial < 1000; ++trial) {
    const Case request = random_loop(generator);
    const Reply reply = sampler.answer(request);
    ASSERT_EQ(reply.tokens.size(), request.rows.size()) << reply.why;
    ASSERT_EQ(reply.logprobs.size(), request.rows.size());
    for (std::size_t step = 0; step < request.rows.size(); ++step) {
      const Settings settings = request.settings_after(std::span(reply.tokens).first(step));
      reference::ExactStep exact(request.rows[step], settings);
      ASSERT_EQ(reply.tokens[step], exact.sample(request.draws[step])) << "trial " << trial;
      ASSERT_NEAR(reply.logprobs[step], exact.log_probability(reply.tokens[step]), 1e-12)
          << "trial " << trial;
    }
  }
}

}  // namespace
}  // namespace nucert::harness::catalogue
