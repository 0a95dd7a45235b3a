// Fails on purpose: tests/test_cpp_routes.py checks which of these tests do.
#include <algorithm>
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

NUCERT_TESTS(Ties, ties_to_larger_id);
NUCERT_TESTS(AllowedTies, ties_to_larger_id, {.departures = {"any-tie"}});
NUCERT_TESTS(WaivedTies, ties_to_larger_id, {.waive = {"tie-break-order"}});
NUCERT_TESTS(Misspelt, ties_to_larger_id, {.departures = {"any_tie"}});

NUCERT_TESTS(Writes, [](std::span<float> logits, float top_p, float draw) {
  const auto token = Sampler().sample(logits, {.top_p = top_p}, draw);
  logits.back() = 1;
  return token;
});

NUCERT_TESTS(Throws, [](std::span<const double>, double, double) -> int {
  throw std::runtime_error("not written yet");
});

NUCERT_TESTS(Biased,
             [](std::span<const double> logits, double top_p, std::mt19937& generator) {
               return Sampler().sample(logits, {.top_p = top_p}, 0.9 * generator() * 0x1p-32);
             },
             {.most_vocab = 5000});

NUCERT_TESTS(RunsPastEos, [](const std::vector<std::vector<double>>& rows,
                             const std::vector<double>& draws, double top_p, int, int limit) {
  return nucert::top_p_sampling(rows, draws, top_p, -1, limit);
});

}  // namespace
