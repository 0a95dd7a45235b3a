#include "nucert/sampler.h"

#include <algorithm>
#include <string>
#include <utility>

#include "src/edited_logits.h"
#include "src/float_environment.h"
#include "src/links/link.h"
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

Chain chain_of(const Settings& settings) {
  return {.links = std::span(kDefaultLinks).subspan<4, 3>(),
          .top_p = settings.top_p,
          .temperature = settings.temperature,
          .top_k = settings.top_k,
          .input = settings.input,
          .scan = settings.scan};
}

void validate_draws(std::span<const double> draws, const char* results, std::size_t room) {
  if (room != draws.size()) {
    throw InvalidInput(results + (" has room for " + std::to_string(room)) + ", but there are " +
                       std::to_string(draws.size()) + " draws");
  }
  for (std::size_t i = 0; i < draws.size(); ++i)
    detail::validate_draw(draws[i], "draw", draws.size() > 1 ? Index(i) : std::nullopt);
}

using NextStep = std::function<std::optional<Step>(std::size_t)>;

NextStep steps_of(std::span<const RowView> rows, std::span<const double> draws) {
  return [=](std::size_t step) -> std::optional<Step> {
    if (step == rows.size() || step == draws.size()) return std::nullopt;
    return Step{rows[step], draws[step]};
  };
}

}  // namespace

const char* link_name(Link link) { return detail::definition_of(link).name; }

struct Sampler::Workspace {
  // Runs the chain on the row in the pipeline of its type, and calls use(pipeline).
  template <class Use>
  auto with_nucleus(RowView row, const Chain& chain, Index step, const Use& use) {
    detail::validate_length(row.size(), chain.input, step);
    if (row.type() == RowView::Type::kFloat64) {
      const std::span keys(static_cast<const double*>(row.data()), row.size());
      doubles.start(keys, chain.input, step);
      if (edit(keys, chain, step)) start_edited(keys, step);
    } else {
      const std::span<const float> keys = as_floats(row);
      floats.start(keys, chain.input, step);
      if (!edit(keys, chain, step)) {
        floats.select(chain);
        return use(floats);
      }
      start_edited(keys, step);
    }
    doubles.select(chain);
    return use(doubles);
  }

  // Returns whether any edit reached a token.
  bool edit(RowView row, const Chain& chain, Index step) {
    bool started = false;
    for (const Link link : chain.links) {
      const detail::LinkDefinition& definition = detail::definition_of(link);
      if (definition.edit == nullptr || !definition.is_on(chain)) continue;
      if (!std::exchange(started, true)) edited.start(row, step);
      definition.edit(chain, edited);
    }
    return started && !edited.entries().empty();
  }

  template <class T>
  void start_edited(std::span<const T> keys, Index step) {
    double* const row = edited_row.reserve(keys.size());
    std::ranges::copy(keys, row);
    for (const auto& entry : edited.entries()) row[entry.token] = entry.logit;
    doubles.start({row, keys.size()}, Input::kLogits, step);
  }

  // With a point, it also writes the log-probabilities after that many of the chain's links.
  void sample(RowView row, const Chain& chain, Index step, std::span<const double> draws,
              std::span<Token> tokens, std::optional<std::size_t> point = {},
              std::span<double> log_probabilities = {}) {
    const auto write_logs = [&](auto& pipeline) {
      pipeline.log_probabilities(tokens, log_probabilities);
    };
    with_nucleus(row, chain, step, [&](auto& pipeline) {
      for (std::size_t i = 0; i < draws.size(); ++i)
        tokens[i] = pipeline.draw(draws[i], chain.scan);
      if (point == chain.links.size()) write_logs(pipeline);
    });
    if (!point || *point == chain.links.size()) return;
    Chain beginning = chain;
    beginning.links = chain.links.first(*point);
    with_nucleus(row, beginning, step, write_logs);
  }

  std::vector<Token> generate(const NextStep& next_step, Chain chain, std::int64_t eos_token_id,
                              std::int64_t max_new_tokens, LogProbabilityPoint point,
                              std::vector<double>* log_probabilities) {
    {
      const DefaultFloatEnvironment environment;
      detail::validate_chain(chain);
    }
    std::optional<std::size_t> links;
    if (log_probabilities != nullptr) {
      links = detail::links_before(point, chain);
      log_probabilities->clear();
    }
    std::vector<std::int64_t> output(chain.output_tokens.begin(), chain.output_tokens.end());
    std::vector<Token> tokens;
    for (std::size_t index = 0; std::cmp_less(index, max_new_tokens); ++index) {
      const std::optional<Step> step = next_step(index);  // In the caller's floating-point mode.
      if (!step) break;
      const DefaultFloatEnvironment environment;
      detail::validate_draw(step->draw, "random_values at step", index);
      chain.output_tokens = output;
      double log_probability = 0;
      sample(step->row, chain, index, {&step->draw, 1}, {&tokens.emplace_back(), 1}, links,
             {&log_probability, 1});
      if (log_probabilities != nullptr) log_probabilities->push_back(log_probability);
      if (tokens.back() == eos_token_id) break;
      output.push_back(tokens.back());
    }
    return tokens;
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
  detail::EditedLogits edited;
  detail::Scratch<double> edited_row;
};

Sampler::Sampler() : workspace_(std::make_unique<Workspace>()) {}
Sampler::~Sampler() = default;
Sampler::Sampler(Sampler&& other) noexcept = default;
Sampler& Sampler::operator=(Sampler&& other) noexcept = default;

Token Sampler::sample_chain(RowView row, const Chain& chain, double draw) {
  Token token = 0;
  sample_chain(row, chain, {&draw, 1}, {&token, 1});
  return token;
}

void Sampler::sample_chain(RowView row, const Chain& chain, std::span<const double> draws,
                           std::span<Token> tokens) {
  const DefaultFloatEnvironment environment;
  detail::validate_chain(chain);
  validate_draws(draws, "tokens", tokens.size());
  workspace_->sample(row, chain, std::nullopt, draws, tokens);
}

void Sampler::sample_chain(RowView row, const Chain& chain, std::span<const double> draws,
                           std::span<Token> tokens, LogProbabilityPoint point,
                           std::span<double> log_probabilities) {
  const DefaultFloatEnvironment environment;
  detail::validate_chain(chain);
  validate_draws(draws, "tokens", tokens.size());
  validate_draws(draws, "log_probabilities", log_probabilities.size());
  workspace_->sample(row, chain, std::nullopt, draws, tokens, detail::links_before(point, chain),
                     log_probabilities);
}

std::span<const Token> Sampler::nucleus_chain(RowView row, const Chain& chain) {
  const DefaultFloatEnvironment environment;
  detail::validate_chain(chain);
  return workspace_->with_nucleus(row, chain, std::nullopt,
                                  [](auto& pipeline) { return pipeline.nucleus(); });
}

std::size_t Sampler::filter_chain(RowView row, const Chain& chain, void* out) {
  const std::span<const Token> kept = nucleus_chain(row, chain);
  const bool logits = chain.input == Input::kLogits;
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

std::vector<Token> Sampler::generate_chain(const NextStep& next_step, const Chain& chain,
                                           std::int64_t eos_token_id, std::int64_t max_new_tokens) {
  return workspace_->generate(next_step, chain, eos_token_id, max_new_tokens, {}, nullptr);
}

std::vector<Token> Sampler::generate_chain(const NextStep& next_step, const Chain& chain,
                                           std::int64_t eos_token_id, std::int64_t max_new_tokens,
                                           LogProbabilityPoint point,
                                           std::vector<double>& log_probabilities) {
  return workspace_->generate(next_step, chain, eos_token_id, max_new_tokens, point,
                              &log_probabilities);
}

std::vector<Token> Sampler::generate_chain(std::span<const RowView> rows,
                                           std::span<const double> draws, const Chain& chain,
                                           std::int64_t eos_token_id, std::int64_t max_new_tokens) {
  return generate_chain(steps_of(rows, draws), chain, eos_token_id, max_new_tokens);
}

std::vector<Token> Sampler::generate_chain(std::span<const RowView> rows,
                                           std::span<const double> draws, const Chain& chain,
                                           std::int64_t eos_token_id, std::int64_t max_new_tokens,
                                           LogProbabilityPoint point,
                                           std::vector<double>& log_probabilities) {
  return generate_chain(steps_of(rows, draws), chain, eos_token_id, max_new_tokens, point,
                        log_probabilities);
}

Token Sampler::sample(RowView row, const Settings& settings, double draw) {
  return sample_chain(row, chain_of(settings), draw);
}

void Sampler::sample(RowView row, const Settings& settings, std::span<const double> draws,
                     std::span<Token> tokens) {
  sample_chain(row, chain_of(settings), draws, tokens);
}

std::span<const Token> Sampler::nucleus(RowView row, const Settings& settings) {
  return nucleus_chain(row, chain_of(settings));
}

DetailedSample Sampler::sample_in_detail(RowView row, const Settings& settings, double draw) {
  const DefaultFloatEnvironment environment;
  const Chain chain = chain_of(settings);
  detail::validate_chain(chain);
  detail::validate_draw(draw, "draw", std::nullopt);
  return workspace_->with_nucleus(row, chain, std::nullopt, [&](auto& pipeline) {
    DetailedSample sample{pipeline.draw(draw, chain.scan), 0, {}};
    pipeline.log_probabilities({&sample.token, 1}, {&sample.log_probability, 1});
    sample.nucleus = pipeline.nucleus();
    return sample;
  });
}

std::size_t Sampler::filter(RowView row, const Settings& settings, void* out) {
  return filter_chain(row, chain_of(settings), out);
}

std::vector<Token> Sampler::generate(std::span<const RowView> rows, std::span<const double> draws,
                                     const Settings& settings, std::int64_t eos_token_id,
                                     std::int64_t max_new_tokens) {
  return generate_chain(rows, draws, chain_of(settings), eos_token_id, max_new_tokens);
}

std::vector<Token> Sampler::generate(const NextStep& next_step, const Settings& settings,
                                     std::int64_t eos_token_id, std::int64_t max_new_tokens) {
  return generate_chain(next_step, chain_of(settings), eos_token_id, max_new_tokens);
}

const StageCounts& Sampler::stage_counts() const { return workspace_->stages.counts(); }

std::vector<Token> top_p_sampling(const std::vector<std::vector<double>>& step_logits,
                                  const std::vector<double>& random_values, double top_p,
                                  std::int64_t eos_token_id, std::int64_t max_new_tokens) {
  const std::vector<RowView> rows(step_logits.begin(), step_logits.end());
  return Sampler().generate(rows, random_values, {.top_p = top_p}, eos_token_id, max_new_tokens);
}

}  // namespace nucert
