// Uses every name of the released C++ API, in the ways that a later release could break: settings
// by position and by braces alone, and functions by address.
#include <cstdio>
#include <random>
#include <string>
#include <vector>

#include <nucert/batch.h>
#include <nucert/sampler.h>

static_assert(nucert::kMaxVocabulary == 16'777'216);
static_assert(std::is_base_of_v<std::runtime_error, nucert::PrecisionLimit>);
static_assert(std::is_base_of_v<std::invalid_argument, nucert::InvalidInput>);
static_assert(nucert::RowElement<nucert::BFloat16> && nucert::RowElement<nucert::Float16>);

int main() {
  const std::vector<float> logits = {2, 1, 0.5F, -3};
  const std::vector<double> draws = {0.1, 0.9};
  constexpr nucert::Settings kSettings{0.8, 1, 0, nucert::Input::kLogits, nucert::Scan::kId};
  nucert::Sampler sampler;
  std::vector<nucert::Token> tokens(2);

  sampler.sample(logits, kSettings, draws, tokens);
  std::printf("sample %d %d %d %d %d\n", sampler.sample(logits, {.top_p = 0.8}, 0.9),
              sampler.sample(logits, {0.8}, 0.9), sampler.sample(logits, {}, 0.9), tokens[0],
              tokens[1]);
  const auto [token, log_probability, nucleus] = sampler.sample_in_detail(logits, kSettings, 0.1);
  std::printf("detail %d %.6f %zu\n", token, log_probability, nucleus.size());
  std::vector<float> kept(4);
  std::printf("kept %zu %zu\n", sampler.nucleus(logits, {.top_k = 3}).size(),
              sampler.filter(logits, {.top_p = 0.8, .temperature = 0.1}, kept.data()));

  const nucert::RowView row(logits.data(), 4, nucert::RowView::Type::kFloat32);
  const std::vector<nucert::RowView> rows = {row, row};
  const auto next = [&](std::size_t step) { return std::optional(nucert::Step{row, draws[step]}); };
  const auto loop = &nucert::top_p_sampling;
  std::printf("generate %zu %zu %d\n", sampler.generate(rows, draws, kSettings, 9, 5).size(),
              sampler.generate(next, kSettings, 0, 2).size(),
              loop({{0, 0, 0, 0}}, {0.5}, 0.5, 9, 1).front());
  std::mt19937_64 generator(1);
  const nucert::Token drawn = nucert::top_p_sample(std::vector{0.1, 0.6, 0.3}, 0.8, generator);
  std::printf("seeded %d %.6f\n", drawn, nucert::uniform_draw(generator));

  nucert::BatchSampler batch(2);
  const std::vector<nucert::Settings> each = {kSettings, {.top_p = 2}};
  std::vector<std::string> errors(2);
  const std::size_t failed =
      batch.sample(nucert::BatchView(row, 2, 0), each, draws, tokens, errors);
  const std::size_t refused = batch.for_each_row(
      errors, [&](nucert::Sampler& own, std::size_t at) { own.nucleus(row, each[at]); });
  std::printf("batch %zu %zu %d %d\n", failed, refused, tokens[0], tokens[1]);
  const nucert::StageCounts counts = sampler.stage_counts();
  return counts.float32 + counts.float64 + counts.multiprecision + counts.most_bits > 0 ? 0 : 1;
}
