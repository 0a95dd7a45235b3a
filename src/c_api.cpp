#include <algorithm>
#include <array>
#include <cstdio>
#include <limits>
#include <string>
#include <vector>

#include "nucert/batch.h"
#include "nucert/nucert.h"
#include "src/c_arguments.h"

namespace {

using nucert::InvalidInput;
using nucert::c::ChainArgument;
using nucert::c::require;
using nucert::c::to_settings;
using nucert::c::to_view;

// The message has a fixed size, so that running out of memory can be reported too.
struct Outcome {
  nucert_status status = NUCERT_OK;
  std::array<char, 256> message;

  template <class Work>
  nucert_status of(const Work& work) noexcept {
    status = NUCERT_OK;
    message.front() = '\0';
    try {
      work();
    } catch (const InvalidInput& error) {
      fail(NUCERT_INVALID_INPUT, error);
    } catch (const nucert::WorkLimit& error) {
      fail(NUCERT_WORK_LIMIT, error);
    } catch (const nucert::PrecisionLimit& error) {
      fail(NUCERT_PRECISION_LIMIT, error);
    } catch (const std::bad_alloc& error) {
      fail(NUCERT_OUT_OF_MEMORY, error);
    } catch (const std::exception& error) {
      fail(NUCERT_INTERNAL_ERROR, error);
    }
    return status;
  }

  void fail(nucert_status failure, const std::exception& error) {
    status = failure;
    std::snprintf(message.data(), message.size(), "%s", error.what());
  }
};

}  // namespace

struct nucert_sampler {  // NOLINT(readability-identifier-naming): a C name.
  nucert::Sampler single;
  nucert::BatchSampler batch;
  Outcome last{};
  std::vector<Outcome> rows;
  std::vector<std::string> unused_errors;
};

namespace {

template <class Work>
nucert_status call(nucert_sampler* sampler, const Work& work) {
  return sampler == nullptr ? NUCERT_INVALID_INPUT : sampler->last.of(work);
}

// Checks a loop's pointers, and calls generate(next_step, the most steps) for its tokens.
template <class Generate>
void run_loop(const nucert_row* rows, size_t row_count, const double* draws, size_t draw_count,
              int64_t max_new_tokens, int32_t* tokens, size_t* count, const Generate& generate) {
  const std::size_t steps = std::min(
      {row_count, draw_count, static_cast<std::size_t>(std::max<int64_t>(max_new_tokens, 0))});
  require(rows, "rows", steps > 0);
  require(draws, "draws", steps > 0);
  require(tokens, "tokens", steps > 0);
  require(count, "count");
  const auto next_step = [&](std::size_t step) -> std::optional<nucert::Step> {
    try {
      return nucert::Step{to_view(rows[step]), draws[step]};
    } catch (const InvalidInput& error) {
      throw InvalidInput("step " + std::to_string(step) + ": " + error.what());
    }
  };
  const std::vector<nucert::Token> made = generate(next_step, static_cast<int64_t>(steps));
  std::copy(made.begin(), made.end(), tokens);
  *count = made.size();
}

// Checks a batch's pointers, and calls sample(worker, the row, its index) for each token.
template <class Sample>
nucert_status run_batch(nucert_sampler* sampler, nucert_row first_row, size_t row_count,
                        size_t stride, const void* settings, const char* settings_name,
                        const double* draws, int32_t* tokens, const Sample& sample) {
  return call(sampler, [&] {
    sampler->rows.clear();
    if (row_count == 0) return;
    require(settings, settings_name);
    require(draws, "draws");
    require(tokens, "tokens");
    const nucert::BatchView rows(to_view(first_row), row_count, stride);
    sampler->unused_errors.resize(row_count);
    sampler->rows.resize(row_count);
    const auto sample_row = [&](nucert::Sampler& worker, std::size_t row) {
      tokens[row] = -1;
      sampler->rows[row].of([&] { tokens[row] = sample(worker, rows[row], row); });
    };
    sampler->batch.for_each_row(sampler->unused_errors, std::cref(sample_row));
    const auto failed = std::find_if(sampler->rows.begin(), sampler->rows.end(),
                                     [](const Outcome& row) { return row.status != NUCERT_OK; });
    if (failed != sampler->rows.end()) sampler->last = *failed;
  });
}

nucert::Token sample_chain(nucert::Sampler& sampler, nucert::RowView row,
                           const ChainArgument& chain, double draw, double* log_probability) {
  if (log_probability == nullptr) return sampler.sample_chain(row, *chain, draw);
  nucert::Token token = 0;
  sampler.sample_chain(row, *chain, {&draw, 1}, {&token, 1}, chain.point(), {log_probability, 1});
  return token;
}

}  // namespace

nucert_options nucert_top_p(double top_p) { return {top_p, 1, 0, NUCERT_LOGITS, NUCERT_SCAN_ID}; }

nucert_sampler* nucert_sampler_new(unsigned threads) {
  nucert_sampler* sampler = nullptr;
  Outcome().of([&] { sampler = new nucert_sampler{.batch = nucert::BatchSampler(threads)}; });
  return sampler;
}

void nucert_sampler_free(nucert_sampler* sampler) { delete sampler; }

const char* nucert_error(const nucert_sampler* sampler) {
  return sampler == nullptr ? "the sampler is NULL" : sampler->last.message.data();
}

nucert_status nucert_sample(nucert_sampler* sampler, nucert_row row, nucert_options options,
                            double draw, int32_t* token) {
  return call(sampler, [&] {
    require(token, "token");
    *token = sampler->single.sample(to_view(row), to_settings(options), draw);
  });
}

nucert_status nucert_nucleus(nucert_sampler* sampler, nucert_row row, nucert_options options,
                             const int32_t** ids, size_t* count) {
  return call(sampler, [&] {
    require(ids, "ids");
    require(count, "count");
    const std::span kept = sampler->single.nucleus(to_view(row), to_settings(options));
    *ids = kept.data();
    *count = kept.size();
  });
}

nucert_status nucert_sample_in_detail(nucert_sampler* sampler, nucert_row row,
                                      nucert_options options, double draw, int32_t* token,
                                      double* log_probability, const int32_t** ids, size_t* count) {
  return call(sampler, [&] {
    require(token, "token");
    require(log_probability, "log_probability");
    require(ids, "ids");
    require(count, "count");
    const nucert::DetailedSample detail =
        sampler->single.sample_in_detail(to_view(row), to_settings(options), draw);
    *token = detail.token;
    *log_probability = detail.log_probability;
    *ids = detail.nucleus.data();
    *count = detail.nucleus.size();
  });
}

nucert_status nucert_filter(nucert_sampler* sampler, nucert_row row, nucert_options options,
                            void* out, size_t* count) {
  return call(sampler, [&] {
    require(out, "out", row.length > 0);
    require(count, "count");
    *count = sampler->single.filter(to_view(row), to_settings(options), out);
  });
}

nucert_status nucert_generate(nucert_sampler* sampler, const nucert_row* rows, size_t row_count,
                              const double* draws, size_t draw_count, nucert_options options,
                              int64_t eos_token_id, int64_t max_new_tokens, int32_t* tokens,
                              size_t* count) {
  return call(sampler, [&] {
    run_loop(rows, row_count, draws, draw_count, max_new_tokens, tokens, count,
             [&](const auto& next_step, int64_t steps) {
               return sampler->single.generate(next_step, to_settings(options), eos_token_id,
                                               steps);
             });
  });
}

nucert_status nucert_sample_batch(nucert_sampler* sampler, nucert_row first_row, size_t row_count,
                                  size_t stride, const nucert_options* options, const double* draws,
                                  int32_t* tokens) {
  return run_batch(sampler, first_row, row_count, stride, options, "options", draws, tokens,
                   [&](nucert::Sampler& worker, nucert::RowView row, std::size_t index) {
                     return worker.sample(row, to_settings(options[index]), draws[index]);
                   });
}

const char* nucert_row_error(const nucert_sampler* sampler, size_t row) {
  return sampler != nullptr && row < sampler->rows.size() ? sampler->rows[row].message.data() : "";
}

void nucert_set_work_limit(nucert_sampler* sampler, uint64_t limit) {
  if (sampler == nullptr) return;
  sampler->single.set_work_limit(limit);
  sampler->batch.set_work_limit(limit);
}

nucert_status nucert_chain_init(nucert_chain* chain, size_t size) {
  return Outcome().of([&] { nucert::c::write_default_chain(chain, size); });
}

nucert_status nucert_sample_chain(nucert_sampler* sampler, nucert_row row,
                                  const nucert_chain* chain, double draw, int32_t* token,
                                  double* log_probability) {
  return call(sampler, [&] {
    require(token, "token");
    *token =
        sample_chain(sampler->single, to_view(row), ChainArgument(chain), draw, log_probability);
  });
}

nucert_status nucert_nucleus_chain(nucert_sampler* sampler, nucert_row row,
                                   const nucert_chain* chain, const int32_t** ids, size_t* count) {
  return call(sampler, [&] {
    require(ids, "ids");
    require(count, "count");
    const std::span kept = sampler->single.nucleus_chain(to_view(row), *ChainArgument(chain));
    *ids = kept.data();
    *count = kept.size();
  });
}

nucert_status nucert_filter_chain(nucert_sampler* sampler, nucert_row row,
                                  const nucert_chain* chain, void* out, size_t* count) {
  return call(sampler, [&] {
    require(out, "out", row.length > 0);
    require(count, "count");
    *count = sampler->single.filter_chain(to_view(row), *ChainArgument(chain), out);
  });
}

nucert_status nucert_generate_chain(nucert_sampler* sampler, const nucert_row* rows,
                                    size_t row_count, const double* draws, size_t draw_count,
                                    const nucert_chain* chain, int64_t eos_token_id,
                                    int64_t max_new_tokens, int32_t* tokens,
                                    double* log_probabilities, size_t* count) {
  return call(sampler, [&] {
    const ChainArgument given(chain);
    std::vector<double> logs;
    run_loop(rows, row_count, draws, draw_count, max_new_tokens, tokens, count,
             [&](const auto& next_step, int64_t steps) {
               nucert::Sampler& single = sampler->single;
               return log_probabilities == nullptr
                          ? single.generate_chain(next_step, *given, eos_token_id, steps)
                          : single.generate_chain(next_step, *given, eos_token_id, steps,
                                                  given.point(), logs);
             });
    std::copy(logs.begin(), logs.end(), log_probabilities);
  });
}

nucert_status nucert_sample_batch_chain(nucert_sampler* sampler, nucert_row first_row,
                                        size_t row_count, size_t stride, const nucert_chain* chains,
                                        const double* draws, int32_t* tokens,
                                        double* log_probabilities) {
  return run_batch(
      sampler, first_row, row_count, stride, chains, "chains", draws, tokens,
      [&](nucert::Sampler& worker, nucert::RowView row, std::size_t index) {
        double* const log = log_probabilities == nullptr ? nullptr : log_probabilities + index;
        if (log != nullptr) *log = std::numeric_limits<double>::quiet_NaN();
        return sample_chain(worker, row, ChainArgument(chains, index), draws[index], log);
      });
}
