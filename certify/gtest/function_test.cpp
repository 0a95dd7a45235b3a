// Every shape that nucert/gtest.h takes, each with an honest function.
#include <random>
#include <span>

#include "nucert/gtest.h"
#include "nucert/sampler.h"

namespace {

using nucert::Sampler;

std::vector<int> kept_ids(const std::vector<double>& logits, double top_p) {
  Sampler sampler;
  const std::span kept = sampler.nucleus(logits, {.top_p = top_p});
  return {kept.begin(), kept.end()};
}

NUCERT_TESTS(Ids, kept_ids);

NUCERT_TESTS(InPlace,
             [](std::span<float> probs, float top_p) {
               Sampler().filter(probs, {.top_p = top_p, .input = nucert::Input::kProbabilities},
                                probs.data());
             },
             {.input = "probs"});

NUCERT_TESTS(Draw,
             [](std::span<const float> logits, const nucert_settings& with, float draw) {
               return Sampler().sample(logits, {with.top_p, with.temperature, with.top_k}, draw);
             },
             {.level = "exact",
              .features = {"masks", "temperature", "greedy", "top_k", "validation"}});

NUCERT_TESTS(Generator,
             [](const std::vector<double>& probs, double p, std::mt19937_64& generator) {
               return nucert::top_p_sample(probs, p, generator);
             },
             {.input = "probs", .most_vocab = 5000});

NUCERT_TESTS(Loop, nucert::top_p_sampling, {.level = "exact"});

NUCERT_TESTS(NarrowIntegers, [](const std::vector<std::vector<double>>& rows,
                                const std::vector<double>& draws, float top_p, unsigned eos,
                                std::size_t limit) {
  return nucert::top_p_sampling(rows, draws, top_p, eos, static_cast<std::int64_t>(limit));
});

}  // namespace
