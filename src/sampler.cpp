#include "nucert/sampler.h"

#include <algorithm>
#include <string>
#include <utility>

#include "src/float_environment.h"
#include "src/links/link.h"
#include "src/pipeline.h"
#include "src/row_loader.h"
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

// Where a loop stands. A call on one row has neither.
struct Loop {
  Index step;
  const detail::HistoryCounts* history = nullptr;
};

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
  // Runs the chain on the row, in floats if they are enough, and calls use(pipeline).
  template <class Use>
  auto with_nucleus(RowView row, const Chain& chain, Loop loop, const Use& use) {
    stages.meter().start_row();
    if (row.type() != RowView::Type::kFloat64) {
      try {
        floats.select(loader.load<float>(row, chain, loop.step, loop.history), chain);
        return use(floats);
      } catch (const detail::NeedsDoubles&) {  // NOLINT(bugprone-empty-catch): the retry follows.
      }
    }
    doubles.select(loader.load<double>(row, chain, loop.step, loop.history), chain);
    return use(doubles);
  }

  // With a point, it also writes the log-probabilities after that many of the chain's links.
  void sample(RowView row, const Chain& chain, Loop loop, std::span<const double> draws,
              std::span<Token> tokens, std::optional<std::size_t> point = {},
              std::span<double> log_probabilities = {}, std::span<const Token>* nucleus = nullptr) {
    const auto write_logs = [&](auto& pipeline) {
      pipeline.log_probabilities(tokens, log_probabilities);
    };
    with_nucleus(row, chain, loop, [&](auto& pipeline) {
      for (std::size_t i = 0; i < draws.size(); ++i)
        tokens[i] = pipeline.draw(draws[i], chain.scan);
      if (point == chain.links.size()) write_logs(pipeline);
      if (nucleus != nullptr) *nucleus = pipeline.nucleus();
    });
    if (!point || *point == chain.links.size()) return;
    Chain beginning = chain;
    beginning.links = chain.links.first(*point);
    with_nucleus(row, beginning, loop, write_logs);
  }

  std::vector<Token> generate(const NextStep& next_step, const Chain& chain,
                              std::int64_t eos_token_id, std::int64_t max_new_tokens,
                              LogProbabilityPoint point, std::vector<double>* log_probabilities) {
    detail::HistoryCounts history = [&] {
      const DefaultFloatEnvironment environment;
      detail::validate_chain(chain);
      return detail::HistoryCounts(chain);
    }();
    std::optional<std::size_t> links;
    if (log_probabilities != nullptr) {
      links = detail::links_before(point, chain);
      log_probabilities->clear();
    }
    std::vector<Token> tokens;
    for (std::size_t index = 0; std::cmp_less(index, max_new_tokens); ++index) {
      const std::optional<Step> step = next_step(index);  // In the caller's floating-point mode.
      if (!step) break;
      const DefaultFloatEnvironment environment;
      detail::validate_draw(step->draw, "random_values at step", index);
      double log_probability = 0;
      sample(step->row, chain, {index, &history}, {&step->draw, 1}, {&tokens.emplace_back(), 1},
             links, {&log_probability, 1});
      if (log_probabilities != nullptr) log_probabilities->push_back(log_probability);
      if (tokens.back() == eos_token_id) break;
      history.add_output(tokens.back());
    }
    return tokens;
  }

  detail::Stages stages;
  detail::Pipeline<float> floats{stages};
  detail::Pipeline<double> doubles{stages};
  detail::RowLoader loader;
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
  workspace_->sample(row, chain, {}, draws, tokens);
}

void Sampler::sample_chain(RowView row, const Chain& chain, std::span<const double> draws,
                           std::span<Token> tokens, LogProbabilityPoint point,
                           std::span<double> log_probabilities) {
  const DefaultFloatEnvironment environment;
  detail::validate_chain(chain);
  validate_draws(draws, "tokens", tokens.size());
  validate_draws(draws, "log_probabilities", log_probabilities.size());
  workspace_->sample(row, chain, {}, draws, tokens, detail::links_before(point, chain),
                     log_probabilities);
}

DetailedSample Sampler::sample_chain_in_detail(RowView row, const Chain& chain, double draw,
                                               LogProbabilityPoint point) {
  const DefaultFloatEnvironment environment;
  detail::validate_chain(chain);
  detail::validate_draw(draw, "draw", std::nullopt);
  DetailedSample sample{};
  workspace_->sample(row, chain, {}, {&draw, 1}, {&sample.token, 1},
                     detail::links_before(point, chain), {&sample.log_probability, 1},
                     &sample.nucleus);
  return sample;
}

std::span<const Token> Sampler::nucleus_chain(RowView row, const Chain& chain) {
  const DefaultFloatEnvironment environment;
  detail::validate_chain(chain);
  return workspace_->with_nucleus(row, chain, {},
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
  return sample_chain_in_detail(row, chain_of(settings), draw);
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

void Sampler::set_work_limit(std::uint64_t limit) { workspace_->stages.meter().set_limit(limit); }

void Sampler::set_interruption_check(std::function<void()> check) {
  workspace_->stages.meter().set_check(std::move(check));
}

const StageCounts& Sampler::stage_counts() const { return workspace_->stages.counts(); }

std::vector<Token> top_p_sampling(const std::vector<std::vector<double>>& step_logits,
                                  const std::vector<double>& random_values, double top_p,
                                  std::int64_t eos_token_id, std::int64_t max_new_tokens) {
  const std::vector<RowView> rows(step_logits.begin(), step_logits.end());
  return Sampler().generate(rows, random_values, {.top_p = top_p}, eos_token_id, max_new_tokens);
}

}  // namespace nucert
