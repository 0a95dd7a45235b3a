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
  NUCERT_INTERNAL_ERROR,
  NUCERT_WORK_LIMIT /* Only after nucert_set_work_limit. */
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

/* Caps the big-integer work on each later row, in a batch too. UINT64_MAX is no limit. */
void nucert_set_work_limit(nucert_sampler* sampler, uint64_t limit);

/* Chains, as chain.h describes them. */

enum {
  NUCERT_LINK_LOGIT_BIAS,
  NUCERT_LINK_REPETITION_PENALTY,
  NUCERT_LINK_PRESENCE_PENALTY,
  NUCERT_LINK_FREQUENCY_PENALTY,
  NUCERT_LINK_TEMPERATURE,
  NUCERT_LINK_TOP_K,
  NUCERT_LINK_TOP_P,
  NUCERT_LINK_MIN_P
};
enum { NUCERT_READS_ALL, NUCERT_READS_OUTPUT };
enum { NUCERT_POINT_RAW = -2, NUCERT_POINT_FINAL = -1 };

typedef struct nucert_token_bias {
  int64_t token;
  double bias; /* -INFINITY masks the token. */
} nucert_token_bias;

/* Start from nucert_chain_init. Later versions may add members at the end, and `size` says which
 * the caller has. A chain that sets a member which the library does not know is refused. */
typedef struct nucert_chain {
  size_t size;
  const int32_t* links; /* In the order in which they run. NULL is the order of the constants. */
  size_t link_count;
  double top_p;
  double temperature;
  int64_t top_k;
  double min_p;
  const nucert_token_bias* logit_bias;
  size_t logit_bias_count;
  double repetition_penalty;
  double presence_penalty;
  double frequency_penalty;
  const int64_t* prompt_tokens;
  size_t prompt_token_count;
  const int64_t* output_tokens;
  size_t output_token_count;
  int64_t window; /* A penalty reads only this many of the last tokens. 0 keeps them all. */
  int32_t repetition_reads;
  int32_t presence_reads;
  int32_t frequency_reads;
  int32_t input;
  int32_t scan;
  int32_t logprobs; /* Where they are taken: at a NUCERT_POINT, or just after a NUCERT_LINK. */
} nucert_chain;

/* Makes the default chain, with every link off. Call it as nucert_chain_init(&c, sizeof c). */
nucert_status nucert_chain_init(nucert_chain* chain, size_t size);

/* The calls above, for a chain. log_probability and log_probabilities may be NULL, which saves
 * their cost. Otherwise they get a value for each token, and NaN for a row that fails in a batch.
 */
nucert_status nucert_sample_chain(nucert_sampler* sampler, nucert_row row,
                                  const nucert_chain* chain, double draw, int32_t* token,
                                  double* log_probability);

nucert_status nucert_nucleus_chain(nucert_sampler* sampler, nucert_row row,
                                   const nucert_chain* chain, const int32_t** ids, size_t* count);

/* Kept tokens have the values that they had in the row, before any edit or temperature. */
nucert_status nucert_filter_chain(nucert_sampler* sampler, nucert_row row,
                                  const nucert_chain* chain, void* out, size_t* count);

/* Each new token joins the output tokens that the steps after it read. */
nucert_status nucert_generate_chain(nucert_sampler* sampler, const nucert_row* rows,
                                    size_t row_count, const double* draws, size_t draw_count,
                                    const nucert_chain* chain, int64_t eos_token_id,
                                    int64_t max_new_tokens, int32_t* tokens,
                                    double* log_probabilities, size_t* count);

/* `chains` is an array with one for each row. */
nucert_status nucert_sample_batch_chain(nucert_sampler* sampler, nucert_row first_row,
                                        size_t row_count, size_t stride, const nucert_chain* chains,
                                        const double* draws, int32_t* tokens,
                                        double* log_probabilities);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif
