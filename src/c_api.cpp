#include <algorithm>
#include <array>
#include <cstdio>
#include <string>
#include <vector>

#include "nucert/batch.h"
#include "nucert/nucert.h"

namespace {

using nucert::InvalidInput;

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

void require(const void* pointer, const char* name, bool needed = true) {
  if (needed && pointer == nullptr) throw InvalidInput(std::string(name) + " is NULL");
}

// The C constants are in the order of the enumerators.
template <class Enum>
Enum to_enum(std::int32_t value, Enum last, const char* name) {
  if (value < 0 || value > static_cast<std::int32_t>(last)) {
    throw InvalidInput(std::string(name) + " must be one of the constants in nucert.h, but is " +
                       std::to_string(value));
  }
  return static_cast<Enum>(value);
}

nucert::RowView to_view(nucert_row row) {
  require(row.data, "the row's data", row.length > 0);
  return {row.data, row.length, to_enum(row.dtype, nucert::RowView::Type::kFloat16, "dtype")};
}

nucert::Settings to_settings(nucert_options options) {
  return {options.top_p, options.temperature, options.top_k,
          to_enum(options.input, nucert::Input::kProbabilities, "input"),
          to_enum(options.scan, nucert::Scan::kRank, "scan")};
}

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
    const std::vector<nucert::Token> made = sampler->single.generate(
        next_step, to_settings(options), eos_token_id, static_cast<int64_t>(steps));
    std::copy(made.begin(), made.end(), tokens);
    *count = made.size();
  });
}

nucert_status nucert_sample_batch(nucert_sampler* sampler, nucert_row first_row, size_t row_count,
                                  size_t stride, const nucert_options* options, const double* draws,
                                  int32_t* tokens) {
  return call(sampler, [&] {
    sampler->rows.clear();
    if (row_count == 0) return;
    require(options, "options");
    require(draws, "draws");
    require(tokens, "tokens");
    const nucert::BatchView rows(to_view(first_row), row_count, stride);
    sampler->unused_errors.resize(row_count);
    sampler->rows.resize(row_count);
    const auto sample_row = [&](nucert::Sampler& worker, std::size_t row) {
      tokens[row] = -1;
      sampler->rows[row].of(
          [&] { tokens[row] = worker.sample(rows[row], to_settings(options[row]), draws[row]); });
    };
    sampler->batch.for_each_row(sampler->unused_errors, std::cref(sample_row));
    const auto failed = std::find_if(sampler->rows.begin(), sampler->rows.end(),
                                     [](const Outcome& row) { return row.status != NUCERT_OK; });
    if (failed != sampler->rows.end()) sampler->last = *failed;
  });
}

const char* nucert_row_error(const nucert_sampler* sampler, size_t row) {
  return sampler != nullptr && row < sampler->rows.size() ? sampler->rows[row].message.data() : "";
}
