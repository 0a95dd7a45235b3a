/* The C ABI of a sampler under test. Build a shared library that exports nucert_plugin_v1, then:
 *
 *     nucert certify --plugin ./libmine.so
 *
 * Fill in the functions that the sampler has and leave the others NULL. Each answers like the op
 * of the same name in docs/protocol.md. Inputs lie on read-only pages and end at a guard page, so
 * they are aligned only to their element. A later ABI will have another symbol; this one stays. */
#ifndef NUCERT_PLUGIN_H
#define NUCERT_PLUGIN_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this header is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef NUCERT_ROW_CONSTANTS /* nucert.h, which stands alone, has them too. */
#define NUCERT_ROW_CONSTANTS
enum { NUCERT_F64, NUCERT_F32, NUCERT_BF16, NUCERT_F16 }; /* dtype */
enum { NUCERT_LOGITS, NUCERT_PROBS };                     /* input */
enum { NUCERT_SCAN_ID, NUCERT_SCAN_RANK };                /* scan */
#endif
enum { NUCERT_ANSWERED, NUCERT_REFUSED, NUCERT_UNSUPPORTED }; /* status */

typedef struct nucert_settings {
  double top_p;
  double temperature;
  int64_t top_k;
} nucert_settings;

/* Rows of one length. There is just one unless the plugin sets `batches`. */
typedef struct nucert_batch {
  const void* data;
  size_t rows;
  size_t length; /* Elements in a row. */
  size_t stride; /* Elements from the start of one row to the start of the next. */
  int32_t dtype;
  int32_t input;
  int32_t scan;
  const nucert_settings* settings; /* One for each row. */
  int32_t* status;                 /* One for each row; starts as NUCERT_ANSWERED. */
} nucert_batch;

/* The logits of a generation. Rows may differ in length. */
typedef struct nucert_steps {
  const void* const* rows;
  const size_t* lengths;
  size_t count;
  int32_t dtype;
  int32_t scan;
  nucert_settings settings;
  int64_t eos_token_id;
  int64_t max_new_tokens;
  int32_t* status;
} nucert_steps;

typedef struct nucert_plugin {
  /* A JSON object with any keys of the describe reply but `protocol` and `ops`; or NULL. */
  const char* description;
  /* Non-zero if the next three functions take several rows at once. */
  int32_t batches;
  /* Sets kept[row * length + id], which starts as 0, to 1 for each token that stays. */
  void (*nucleus)(const nucert_batch* batch, uint8_t* kept);
  /* Both draws and tokens hold `count` for each row: [row * count + i]. */
  void (*sample)(const nucert_batch* batch, const double* draws, size_t count, int64_t* tokens);
  void (*sample_seeded)(const nucert_batch* batch, const uint32_t* seeds, size_t count,
                        int64_t* tokens);
  /* These return the number of tokens written. There is room for one for each step. */
  size_t (*generate)(const nucert_steps* steps, const double* draws, size_t draw_count,
                     int64_t* tokens);
  size_t (*generate_seeded)(const nucert_steps* steps, uint32_t seed, int64_t* tokens);
} nucert_plugin;

__attribute__((visibility("default"))) const nucert_plugin* nucert_plugin_v1(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif
