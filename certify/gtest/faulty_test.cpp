// Fails on purpose: tests/test_cpp_routes.py checks which of these tests do.
#include <algorithm>
#include <cmath>
#include <random>
#include <span>

#include "nucert/gtest.h"
#include "nucert/sampler.h"

namespace {

using nucert::Sampler;

std::vector<std::size_t> ties_to_larger_id(std::vector<float> logits, float top_p) {
  std::reverse(logits.begin(), logits.end());
  Sampler sampler;
  std::vector<std::size_t> ids;
  for (const auto id : sampler.nucleus(logits, {.top_p = top_p}))
    ids.push_back(logits.size() - 1 - id);
  return ids;
}

// Long rows take most of a run's time, and none of these faults needs one.
constexpr std::size_t kShort = 200;

NUCERT_TESTS(Ties, ties_to_larger_id, {.most_vocab = kShort});
NUCERT_TESTS(AllowedTies, ties_to_larger_id, {.departures = {"any-tie"}, .most_vocab = kShort});
NUCERT_TESTS(WaivedTies, ties_to_larger_id, {.waive = {"tie-break-order"}, .most_vocab = kShort});
NUCERT_TESTS(Misspelt, ties_to_larger_id, {.departures = {"any_tie"}});

NUCERT_TESTS(Writes,
             [](std::span<float> logits, float top_p, float draw) {
               const auto token = Sampler().sample(logits, {.top_p = top_p}, draw);
               logits.back() = 1;
               return token;
             },
             {.most_vocab = kShort});

NUCERT_TESTS(Throws,
             [](std::span<const double>, double, double) -> int {
               throw std::runtime_error("not written yet");
             },
             {.most_vocab = kShort});

NUCERT_TESTS(Biased,
             [](std::span<const double> logits, double top_p, std::mt19937& generator) {
               return Sampler().sample(logits, {.top_p = top_p}, 0.9 * generator() * 0x1p-32);
             },
             {.most_vocab = kShort});

NUCERT_TESTS(RunsPastEos,
             [](const std::vector<std::vector<double>>& rows, const std::vector<double>& draws,
                double top_p, int,
                int limit) { return nucert::top_p_sampling(rows, draws, top_p, -1, limit); },
             {.most_vocab = kShort});

// Min-p is compared with each probability itself, and not with its ratio to the largest.
NUCERT_TESTS(
    AbsoluteMinP,
    [](std::span<const double> logits, const nucert_settings_v2& with) {
      const double best = std::exp(
          Sampler().sample_in_detail(logits, {.scan = nucert::Scan::kRank}, 0).log_probability);
      Sampler sampler;
      const std::span kept = sampler.nucleus_chain(
          logits, {.top_p = with.top_p, .min_p = std::min(with.min_p / best, 1.0)});
      return std::vector(kept.begin(), kept.end());
    },
    {.features = {"masks", "min_p"}, .most_vocab = kShort});

nucert::DrawnToken drawn_in_detail(std::span<const double> logits, double top_p, double draw) {
  Sampler sampler;
  const nucert::DetailedSample drawn = sampler.sample_in_detail(logits, {.top_p = top_p}, draw);
  return {drawn.token, drawn.log_probability,
          std::vector<std::int64_t>(drawn.nucleus.begin(), drawn.nucleus.end())};
}

NUCERT_TESTS(LogprobsAtAnotherPoint, drawn_in_detail, {.most_vocab = kShort, .logprobs = "raw"});
NUCERT_TESTS(UndeclaredLogprobs, drawn_in_detail, {.most_vocab = kShort});
NUCERT_TESTS(MissingLogprobs,
             [](std::span<const double> logits, double top_p, double draw) {
               return drawn_in_detail(logits, top_p, draw).token;
             },
             {.most_vocab = kShort, .logprobs = "final"});
NUCERT_TESTS(UnknownEngine, drawn_in_detail, {.like = "llama"});
NUCERT_TESTS(MisspeltLink, drawn_in_detail, {.chain = {"top-p"}});
NUCERT_TESTS(BadJson, drawn_in_detail, {.declare = "{"});

NUCERT_TESTS(KeptSetBeforeTheCut,
             [](std::span<const double> logits, double top_p, double draw) {
               nucert::DrawnToken drawn = drawn_in_detail(logits, top_p, draw);
               drawn.kept = drawn_in_detail(logits, 1, draw).kept;
               return drawn;
             },
             {.most_vocab = kShort, .logprobs = "final"});

std::vector<double> masked_probs(std::span<const double> probs, double top_p) {
  std::vector<double> row(probs.size());
  Sampler sampler;
  for (const auto id :
       sampler.nucleus(probs, {.top_p = top_p, .input = nucert::Input::kProbabilities}))
    row[id] = probs[id];
  return row;
}

NUCERT_TESTS(Weights, masked_probs, {.input = "probs", .most_vocab = kShort});
NUCERT_TESTS(UnnormalisedProbs, masked_probs,
             {.input = "probs", .most_vocab = kShort, .returns = "probs"});

void flatten_nucleus(std::vector<double>& logits, double top_p) {
  Sampler sampler;
  const std::span kept = sampler.nucleus(logits, {.top_p = top_p});
  std::ranges::fill(logits, -INFINITY);
  for (const auto id : kept) logits[id] = 0;
}

NUCERT_TESTS(FlattensInPlace, flatten_nucleus, {.most_vocab = kShort});
NUCERT_TESTS(MasksInPlace, flatten_nucleus, {.most_vocab = kShort, .returns = "mask"});

}  // namespace
