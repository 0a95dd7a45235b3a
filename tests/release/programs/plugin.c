/* The C API as a plugin, so that it can be certified and fuzzed. */
#include <stdlib.h>

#include "nucert/nucert.h"
#include "nucert/plugin.h"

static nucert_sampler* sampler;

static void* allocate(size_t count, size_t size) {
  void* memory = calloc(count + 1, size);
  if (memory == NULL) abort();
  return memory;
}

static int32_t verdict(nucert_status status) {
  if ((status == NUCERT_OK) != (*nucert_error(sampler) == '\0')) abort();
  return status == NUCERT_OK ? NUCERT_ANSWERED : NUCERT_REFUSED;
}

static nucert_options options_of(nucert_settings settings, int32_t input, int32_t scan) {
  nucert_options options = nucert_top_p(settings.top_p);
  options.temperature = settings.temperature;
  options.top_k = settings.top_k;
  options.input = input;
  options.scan = scan;
  return options;
}

static nucert_row row_of(const nucert_batch* batch, size_t row) {
  const size_t width = batch->dtype == NUCERT_F64 ? 8 : batch->dtype == NUCERT_F32 ? 4 : 2;
  const char* data = batch->data; /* NULL if the rows are empty. */
  return (nucert_row){data == NULL ? NULL : data + row * batch->stride * width, batch->length,
                      batch->dtype};
}

static void nucleus(const nucert_batch* batch, uint8_t* kept) {
  void* filtered = allocate(batch->length, sizeof(double));
  for (size_t row = 0; row < batch->rows; ++row) {
    const nucert_options options = options_of(batch->settings[row], batch->input, batch->scan);
    const int32_t* ids = NULL;
    size_t count = 0;
    size_t unmasked = 0;
    nucert_filter(sampler, row_of(batch, row), options, filtered, &unmasked);
    batch->status[row] =
        verdict(nucert_nucleus(sampler, row_of(batch, row), options, &ids, &count));
    if (unmasked != count) abort();
    for (size_t i = 0; i < count; ++i) kept[row * batch->length + ids[i]] = 1;
  }
  free(filtered);
}

static void sample_alone(const nucert_batch* batch, const double* draws, size_t count,
                         int64_t* tokens) {
  const nucert_options options = options_of(*batch->settings, batch->input, batch->scan);
  for (size_t i = 0; i < count && *batch->status == NUCERT_ANSWERED; ++i) {
    int32_t token = -1;
    double log_probability = 0;
    const int32_t* ids = NULL;
    size_t kept = 0;
    *batch->status =
        verdict(i == 1 ? nucert_sample_in_detail(sampler, row_of(batch, 0), options, draws[i],
                                                 &token, &log_probability, &ids, &kept)
                       : nucert_sample(sampler, row_of(batch, 0), options, draws[i], &token));
    tokens[i] = token;
  }
}

static void sample(const nucert_batch* batch, const double* draws, size_t count, int64_t* tokens) {
  if (batch->rows == 1) {
    sample_alone(batch, draws, count, tokens);
    return;
  }
  nucert_options* options = allocate(batch->rows, sizeof *options);
  double* column = allocate(batch->rows, sizeof *column);
  int32_t* drawn = allocate(batch->rows, sizeof *drawn);
  for (size_t i = 0; i < count; ++i) {
    for (size_t row = 0; row < batch->rows; ++row) {
      options[row] = options_of(batch->settings[row], batch->input, batch->scan);
      column[row] = draws[row * count + i];
    }
    verdict(nucert_sample_batch(sampler, row_of(batch, 0), batch->rows, batch->stride, options,
                                column, drawn));
    for (size_t row = 0; row < batch->rows; ++row) {
      tokens[row * count + i] = drawn[row];
      if (*nucert_row_error(sampler, row) != '\0') batch->status[row] = NUCERT_REFUSED;
    }
  }
  free(options);
  free(column);
  free(drawn);
}

static size_t generate(const nucert_steps* steps, const double* draws, size_t draw_count,
                       int64_t* tokens) {
  nucert_row* rows = allocate(steps->count, sizeof *rows);
  int32_t* made = allocate(steps->count, sizeof *made);
  for (size_t i = 0; i < steps->count; ++i)
    rows[i] = (nucert_row){steps->rows[i], steps->lengths[i], steps->dtype};
  size_t count = 0;
  *steps->status =
      verdict(nucert_generate(sampler, rows, steps->count, draws, draw_count,
                              options_of(steps->settings, NUCERT_LOGITS, steps->scan),
                              steps->eos_token_id, steps->max_new_tokens, made, &count));
  for (size_t i = 0; i < count; ++i) tokens[i] = made[i];
  free(rows);
  free(made);
  return count;
}

static void free_sampler(void) { nucert_sampler_free(sampler); }

const nucert_plugin* nucert_plugin_v1(void) {
  static const nucert_plugin plugin = {
      .description =
          "{\"name\": \"nucert's C API\", \"input\": [\"logits\", \"probs\"], \"dtype\": [\"f64\", "
          "\"f32\", \"bf16\", \"f16\"], \"arithmetic\": \"f64\", \"scan\": [\"id\", \"rank\"], "
          "\"features\": [\"masks\", \"temperature\", \"greedy\", \"top_k\", \"validation\"]}",
      .batches = 1,
      .nucleus = nucleus,
      .sample = sample,
      .generate = generate,
  };
  sampler = nucert_sampler_new(1);
  atexit(free_sampler);
  return &plugin;
}
