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

// Long rows take most of a run's time, so only one shape is sent them.
constexpr std::size_t kShort = 200;

NUCERT_TESTS(Ids, kept_ids);

NUCERT_TESTS(InPlace,
             [](std::span<float> probs, float top_p) {
               Sampler().filter(probs, {.top_p = top_p, .input = nucert::Input::kProbabilities},
                                probs.data());
             },
             {.input = "probs", .most_vocab = kShort});

NUCERT_TESTS(Draw,
             [](std::span<const float> logits, const nucert_settings& with, float draw) {
               return Sampler().sample(logits, {with.top_p, with.temperature, with.top_k}, draw);
             },
             {.level = "exact",
              .features = {"masks", "temperature", "greedy", "top_k", "validation"},
              .most_vocab = kShort});

NUCERT_TESTS(Generator,
             [](const std::vector<double>& probs, double p, std::mt19937_64& generator) {
               return nucert::top_p_sample(probs, p, generator);
             },
             {.input = "probs", .most_vocab = kShort});

NUCERT_TESTS(Loop, nucert::top_p_sampling, {.level = "exact", .most_vocab = kShort});

NUCERT_TESTS(NarrowIntegers,
             [](const std::vector<std::vector<double>>& rows, const std::vector<double>& draws,
                float top_p, unsigned eos, std::size_t limit) {
               return nucert::top_p_sampling(rows, draws, top_p, eos,
                                             static_cast<std::int64_t>(limit));
             },
             {.most_vocab = kShort});

NUCERT_TESTS(LoopWithHistory,
             [](const std::vector<std::vector<double>>& rows, const std::vector<double>& draws,
                const nucert_settings_v2& with, std::int64_t eos, std::int64_t limit) {
               const nucert::Chain chain{
                   .top_p = with.top_p,
                   .frequency_penalty = with.frequency_penalty,
                   .history = {.frequency_penalty = nucert::Reads::kAll, .window = 3},
                   .prompt_tokens = {with.prompt_tokens, with.prompt_count},
                   .output_tokens = {with.output_tokens, with.output_count}};
               std::vector<double> logprobs;
               const std::vector<nucert::RowView> views(rows.begin(), rows.end());
               std::vector<nucert::DrawnToken> drawn;
               for (const nucert::Token token :
                    Sampler().generate_chain(views, draws, chain, eos, limit,
                                             nucert::LogProbabilityPoint::raw(), logprobs))
                 drawn.push_back({token, logprobs[drawn.size()]});
               return drawn;
             },
             {.level = "exact",
              .features = {"masks", "frequency_penalty"},
              .most_vocab = kShort,
              .logprobs = "raw",
              .declare = R"({"history": {"frequency_penalty": "all", "window": 3}})"});

}  // namespace
