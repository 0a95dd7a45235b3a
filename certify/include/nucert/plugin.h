/* The C ABI of a sampler under test. Build a shared library that exports nucert_plugin_v2 or
 * nucert_plugin_v1, then:
 *
 *     nucert certify --plugin ./libmine.so
 *
 * Version 2 has every link of a chain, histories, log-probabilities, and a kept set or a row beside
 * the tokens. Version 1 has temperature, top-k and top-p, and its structs never change. If a
 * library exports both, version 2 is used.
 *
 * Fill in the functions that the sampler has and leave the others NULL. Each answers like the op
 * of the same name in docs/protocol.md. Inputs lie on read-only pages and end at a guard page, so
 * they are aligned only to their element. They last until the function returns. */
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

/* Version 1. */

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

/* Version 2.
 *
 * Each struct starts with its size in bytes, and only ever grows at its end. So a plugin keeps
 * working with a later nucert. To work with an earlier one too, check `size` before using a member
 * that it lacks. Structs are passed by pointer, never as arrays, so that growth moves nothing. */

/* Everything but the row and the draw that decides a step. docs/contract.md defines each link. A
 * link that the plugin does not declare among its `features` is always off. */
typedef struct nucert_settings_v2 {
  size_t size;
  double top_p;              /* 1 is off. */
  double temperature;        /* 1 is off, and 0 is greedy. */
  int64_t top_k;             /* 0 is off. */
  double min_p;              /* 0 is off. */
  double repetition_penalty; /* 1 is off. */
  double presence_penalty;   /* 0 is off. */
  double frequency_penalty;  /* 0 is off. */

  /* A list is NULL if it is empty. An ID outside the row is to be ignored. */
  const int64_t* bias_tokens;
  const double* bias_values;
  size_t bias_count;
  const int64_t* prompt_tokens;
  size_t prompt_count;
  const int64_t* output_tokens; /* In a loop, those that came before its first step. */
  size_t output_count;

  /* The rest repeats what the plugin declared, unless it has the feature any_chain. Links and
   * points go by their names in the protocol. */
  const char* const* chain;
  size_t chain_length;
  const char* logprobs; /* "raw", "final" or a link; NULL if none are wanted. */
  /* Non-zero if that penalty reads the prompt and then the output, and not the output alone. */
  int32_t repetition_reads_prompt;
  int32_t presence_reads_prompt;
  int32_t frequency_reads_prompt;
  int64_t window; /* A penalty reads only the last this many of its tokens; 0 is all of them. */
} nucert_settings_v2;

typedef struct nucert_request_v2 {
  size_t size;
  const nucert_settings_v2* settings;
  int32_t dtype;
  int32_t input;
  int32_t scan;
  uint32_t seed; /* For the seeded ops. */

  /* For nucleus, sample and sample_seeded. The rows of a batch have one length, dtype, input and
   * scan, and each starts `stride` elements after the one before it. */
  const void* row;
  size_t length;
  size_t stride;

  /* The draws of sample and generate. For sample_seeded, `count` is the number of tokens wanted. */
  const double* draws;
  size_t count;

  /* For generate and generate_seeded: the logits of each step, and when to stop. */
  const void* const* step_rows;
  const size_t* step_lengths;
  size_t steps;
  int64_t eos_token_id;
  int64_t max_new_tokens;

  int32_t
      unseeded; /* Non-zero for a row of a batch that has no seed: see the feature `unseeded`. */
} nucert_request_v2;

/* The row that a filter leaves: final probabilities, those times a positive factor, or logits whose
 * softmax they are. */
enum { NUCERT_RETURNS_NO_ROW, NUCERT_RETURNS_PROBS, NUCERT_RETURNS_WEIGHTS, NUCERT_RETURNS_LOGITS };

/* nucert owns the arrays. The plugin fills them, and leaves the pointers as they are. */
typedef struct nucert_reply_v2 {
  size_t size;
  int32_t status;     /* Starts as NUCERT_ANSWERED. */
  const char* reason; /* Optional, for another status. It must outlast the call. */
  int64_t* tokens;    /* Room for `count`, or in a loop for `steps`. */
  size_t token_count; /* A loop sets this to the number of tokens that it wrote. */
  double* logprobs;   /* One for each token; NULL if none are wanted. */
  /* Set kept[id], which starts as 0, to 1 for each token that stays. It is NULL unless the op is
   * nucleus, or the op is sample or sample_seeded and the plugin sets `reports_kept`. */
  uint8_t* kept;
  /* The next two have `length` elements, and are NULL in a loop. */
  /* The row that is left, if the plugin sets `returns`. Every token starts as masked: 0, or for
   * logits -INFINITY. If `kept` is left empty, this gives the kept set. */
  double* values;
  /* If log-probabilities are wanted, and the plugin sets `reports_row_logprobs`. Each starts as
   * -INFINITY. */
  double* row_logprobs;
  int32_t values_dtype; /* The type that `values` were last held in. It starts as the request's. */
} nucert_reply_v2;

/* Answers each of `count` requests. There is just one, unless the plugin sets `batches` and the op
 * is nucleus, sample or sample_seeded. */
typedef void nucert_op_v2(const nucert_request_v2* const* requests, nucert_reply_v2* const* replies,
                          size_t count);

/* Scenarios, which docs/scenarios.md describes. These two small structs never grow. */
typedef struct nucert_tokens {
  const int64_t* ids;
  size_t count;
} nucert_tokens;

enum { NUCERT_ADD, NUCERT_STEP, NUCERT_REMOVE, NUCERT_PREEMPT };
typedef struct nucert_event {
  int32_t kind;
  size_t number; /* Of steps, or else of a request. */
} nucert_event;

typedef struct nucert_scenario_request_v2 {
  size_t size;
  const nucert_settings_v2* settings; /* With the prompt. */
  int64_t seed;                       /* -1 is none. */
  int64_t max_new_tokens;
  int64_t eos_token_id; /* -1 is none. */
  int64_t min_tokens;
  nucert_tokens stop_token_ids;
  const nucert_tokens* bad_words;
  size_t bad_word_count;
  const nucert_tokens* grammar;
  size_t grammar_count;
} nucert_scenario_request_v2;

typedef struct nucert_scenario_v2 {
  size_t size;
  /* After token t come the `length` logits at rows[t % row_count]. Each is exact in `dtype`. */
  const double* const* rows;
  size_t row_count;
  size_t length;
  int32_t dtype;
  size_t draft_tokens; /* 0 is off. */
  const double* const* draft_rows;
  size_t draft_row_count;
  const nucert_scenario_request_v2* const* requests;
  size_t request_count;
  const nucert_event* script;
  size_t event_count;
} nucert_scenario_v2;

/* Each request has a reply, as a loop does, with room for max_new_tokens. */
typedef void nucert_scenario_op_v2(const nucert_scenario_v2* scenario,
                                   nucert_reply_v2* const* replies);

typedef struct nucert_ops_v2 {
  size_t size; /* Set it to sizeof(nucert_ops_v2). */
  /* A JSON object with any keys of the describe reply but `protocol` and `ops`; or NULL. */
  const char* description;
  int32_t batches;
  int32_t reports_kept;
  nucert_op_v2* nucleus;
  nucert_op_v2* sample;
  nucert_op_v2* sample_seeded;
  nucert_op_v2* generate;
  nucert_op_v2* generate_seeded;
  int32_t returns; /* One of NUCERT_RETURNS_NO_ROW and its kin. */
  int32_t reports_row_logprobs;
  nucert_scenario_op_v2* scenario;
} nucert_ops_v2;

__attribute__((visibility("default"))) const nucert_ops_v2* nucert_plugin_v2(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif
