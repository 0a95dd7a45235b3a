/* The C API of the correctly rounded top-p sampler. Each call does what its namesake in sampler.h
 * or batch.h does. No exception leaves it, and no input is written.
 *
 * A nucert_sampler serves one thread at a time. Pointers that it gives out last until its next
 * call. After a failure, outputs are as they were unless a call says otherwise. */
#ifndef NUCERT_NUCERT_H
#define NUCERT_NUCERT_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this header is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef NUCERT_ROW_CONSTANTS /* plugin.h, which stands alone, has them too. */
#define NUCERT_ROW_CONSTANTS
enum { NUCERT_F64, NUCERT_F32, NUCERT_BF16, NUCERT_F16 }; /* dtype */
enum { NUCERT_LOGITS, NUCERT_PROBS };                     /* input */
enum { NUCERT_SCAN_ID, NUCERT_SCAN_RANK };                /* scan */
#endif

typedef enum nucert_status {
  NUCERT_OK,
  NUCERT_INVALID_INPUT,   /* Outside the contract, or a pointer that is needed is NULL. */
  NUCERT_PRECISION_LIMIT, /* Only on a crafted row; see PrecisionLimit in sampler.h. */
  NUCERT_OUT_OF_MEMORY,
  NUCERT_INTERNAL_ERROR
} nucert_status;

typedef struct nucert_row {
  const void* data;
  size_t length;
  int32_t dtype;
} nucert_row;

/* Start from nucert_top_p(): a zeroed temperature would mean greedy. */
typedef struct nucert_options {
  double top_p;
  double temperature;
  int64_t top_k;
  int32_t input;
  int32_t scan;
} nucert_options;

typedef struct nucert_sampler nucert_sampler;

/* Logits, temperature 1, no top-k, and a scan in ID order. */
nucert_options nucert_top_p(double top_p);

/* Batches run on this many threads, the caller's among them. NULL if memory or threads run out. */
nucert_sampler* nucert_sampler_new(unsigned threads);
void nucert_sampler_free(nucert_sampler* sampler);

/* Why the last call failed, or "". */
const char* nucert_error(const nucert_sampler* sampler);

nucert_status nucert_sample(nucert_sampler* sampler, nucert_row row, nucert_options options,
                            double draw, int32_t* token);

nucert_status nucert_nucleus(nucert_sampler* sampler, nucert_row row, nucert_options options,
                             const int32_t** ids, size_t* count);

nucert_status nucert_sample_in_detail(nucert_sampler* sampler, nucert_row row,
                                      nucert_options options, double draw, int32_t* token,
                                      double* log_probability, const int32_t** ids, size_t* count);

/* `out` has the row's dtype and length, and may be the row itself. */
nucert_status nucert_filter(nucert_sampler* sampler, nucert_row row, nucert_options options,
                            void* out, size_t* count);

/* `tokens` has room for the least of row_count, draw_count and max_new_tokens. */
nucert_status nucert_generate(nucert_sampler* sampler, const nucert_row* rows, size_t row_count,
                              const double* draws, size_t draw_count, nucert_options options,
                              int64_t eos_token_id, int64_t max_new_tokens, int32_t* tokens,
                              size_t* count);

/* Row i starts i * stride elements after first_row, and has options[i], draws[i] and tokens[i].
 * A bad row fails alone, with the token -1. The status is that of the first row that failed. */
nucert_status nucert_sample_batch(nucert_sampler* sampler, nucert_row first_row, size_t row_count,
                                  size_t stride, const nucert_options* options, const double* draws,
                                  int32_t* tokens);

/* Why a row of the last batch failed, or "". */
const char* nucert_row_error(const nucert_sampler* sampler, size_t row);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif
