#include "nucert/sampler.h"

#include <algorithm>
#include <string>
#include <utility>

#include "src/float_environment.h"
#include "src/pipeline.h"
#include "src/validate.h"

namespace nucert {

using detail::DefaultFloatEnvironment;
using detail::Index;

namespace {

template <class Element>
void copy_masking(RowView row, std::span<const Token> kept, Element mask, void* out) {
  const auto* const from = static_cast<const Element*>(row.data());
  auto* const to = static_cast<Element*>(out);
  Token next = 0;
  for (const Token token : kept) {
    std::fill(to + next, to + token, mask);
    to[token] = from[token];
    next = token + 1;
  }
  std::fill(to + next, to + row.size(), mask);
}

}  // namespace

struct Sampler::Workspace {
  // Finds the row's nucleus in the pipeline of its type, and calls use(pipeline).
  template <class Use>
  auto with_nucleus(RowView row, const Settings& settings, Index step, const Use& use) {
    detail::validate_length(row.size(), settings.input, step);
    if (row.type() == RowView::Type::kFloat64) {
      doubles.select({static_cast<const double*>(row.data()), row.size()}, settings, step);
      return use(doubles);
    }
    floats.select(as_floats(row), settings, step);
    return use(floats);
  }

  std::span<const float> as_floats(RowView row) {
    if (row.type() == RowView::Type::kFloat32)
      return {static_cast<const float*>(row.data()), row.size()};
    const detail::KernelSet& kernels = detail::kernel_set();
    const auto widen =
        row.type() == RowView::Type::kBFloat16 ? kernels.widen_bfloat16 : kernels.widen_float16;
    float* const keys = widened_halves.reserve(row.size());
    widen({static_cast<const std::uint16_t*>(row.data()), row.size()}, keys);
    return {keys, row.size()};
  }

  detail::Stages stages;
  detail::Pipeline<float> floats{stages};
  detail::Pipeline<double> doubles{stages};
  detail::Scratch<float> widened_halves;
};

Sampler::Sampler() : workspace_(std::make_unique<Workspace>()) {}
Sampler::~Sampler() = default;
Sampler::Sampler(Sampler&& other) noexcept = default;
Sampler& Sampler::operator=(Sampler&& other) noexcept = default;

Token Sampler::sample(RowView row, const Settings& settings, double draw) {
  Token token = 0;
  sample(row, settings, {&draw, 1}, {&token, 1});
  return token;
}

void Sampler::sample(RowView row, const Settings& settings, std::span<const double> draws,
                     std::span<Token> tokens) {
  const DefaultFloatEnvironment environment;
  detail::validate_settings(settings);
  if (tokens.size() != draws.size()) {
    throw InvalidInput("tokens has room for " + std::to_string(tokens.size()) + ", but there are " +
                       std::to_string(draws.size()) + " draws");
  }
  for (std::size_t i = 0; i < draws.size(); ++i) {
    detail::validate_draw(draws[i], "draw", draws.size() > 1 ? Index(i) : std::nullopt);
  }
  workspace_->with_nucleus(row, settings, std::nullopt, [&](auto& pipeline) {
    for (std::size_t i = 0; i < draws.size(); ++i)
      tokens[i] = pipeline.draw(draws[i], settings.scan);
  });
}

std::span<const Token> Sampler::nucleus(RowView row, const Settings& settings) {
  const DefaultFloatEnvironment environment;
  detail::validate_settings(settings);
  return workspace_->with_nucleus(row, settings, std::nullopt,
                                  [](auto& pipeline) { return pipeline.nucleus(); });
}

DetailedSample Sampler::sample_in_detail(RowView row, const Settings& settings, double draw) {
  const DefaultFloatEnvironment environment;
  detail::validate_settings(settings);
  detail::validate_draw(draw, "draw", std::nullopt);
  return workspace_->with_nucleus(row, settings, std::nullopt, [&](auto& pipeline) {
    const std::size_t position = pipeline.draw_position(draw, settings.scan);
    return DetailedSample{pipeline.id_at(position), pipeline.log_probability(position),
                          pipeline.nucleus()};
  });
}

std::size_t Sampler::filter(RowView row, const Settings& settings, void* out) {
  const std::span<const Token> kept = nucleus(row, settings);
  const bool logits = settings.input == Input::kLogits;
  if (row.type() == RowView::Type::kFloat64) {
    copy_masking(row, kept, logits ? -std::numeric_limits<double>::infinity() : 0, out);
  } else if (row.type() == RowView::Type::kFloat32) {
    copy_masking(row, kept, logits ? -std::numeric_limits<float>::infinity() : 0, out);
  } else {
    const std::uint16_t minus_infinity = row.type() == RowView::Type::kBFloat16 ? 0xFF80 : 0xFC00;
    copy_masking(row, kept, logits ? minus_infinity : std::uint16_t{0}, out);
  }
  return kept.size();
}

std::vector<Token> Sampler::generate(std::span<const RowView> rows, std::span<const double> draws,
                                     const Settings& settings, std::int64_t eos_token_id,
                                     std::int64_t max_new_tokens) {
  const auto next_step = [&](std::size_t step) -> std::optional<Step> {
    if (step == rows.size() || step == draws.size()) return std::nullopt;
    return Step{rows[step], draws[step]};
  };
  return generate(next_step, settings, eos_token_id, max_new_tokens);
}

std::vector<Token> Sampler::generate(
    const std::function<std::optional<Step>(std::size_t)>& next_step, const Settings& settings,
    std::int64_t eos_token_id, std::int64_t max_new_tokens) {
  {
    const DefaultFloatEnvironment environment;
    detail::validate_settings(settings);
  }
  std::vector<Token> tokens;
  for (std::size_t index = 0; std::cmp_less(index, max_new_tokens); ++index) {
    const std::optional<Step> step = next_step(index);  // In the caller's floating-point mode.
    if (!step) break;
    const DefaultFloatEnvironment environment;
    detail::validate_draw(step->draw, "random_values at step", index);
    tokens.push_back(workspace_->with_nucleus(step->row, settings, index, [&](auto& pipeline) {
      return pipeline.draw(step->draw, settings.scan);
    }));
    if (tokens.back() == eos_token_id) break;
  }
  return tokens;
}

const StageCounts& Sampler::stage_counts() const { return workspace_->stages.counts(); }

std::vector<Token> top_p_sampling(const std::vector<std::vector<double>>& step_logits,
                                  const std::vector<double>& random_values, double top_p,
                                  std::int64_t eos_token_id, std::int64_t max_new_tokens) {
  const std::vector<RowView> rows(step_logits.begin(), step_logits.end());
  return Sampler().generate(rows, random_values, {.top_p = top_p}, eos_token_id, max_new_tokens);
}

}  // namespace nucert
