/* Prints what a compiled program depends on: the layout of each struct, and each constant. */
#include <nucert/nucert.h>
#include <nucert/plugin.h>
#include <stdio.h>

#define SHOW(value) printf("%s %zu\n", #value, (size_t)(value))
#define FIELD(type, field)                                     \
  printf(#type "." #field " %zu %zu\n", offsetof(type, field), \
         sizeof(__typeof__(((type*)0)->field)))

int main(void) {
  SHOW(sizeof(nucert_row));
  FIELD(nucert_row, data);
  FIELD(nucert_row, length);
  FIELD(nucert_row, dtype);
  SHOW(sizeof(nucert_options));
  FIELD(nucert_options, top_p);
  FIELD(nucert_options, temperature);
  FIELD(nucert_options, top_k);
  FIELD(nucert_options, input);
  FIELD(nucert_options, scan);
  SHOW(sizeof(nucert_settings));
  FIELD(nucert_settings, top_p);
  FIELD(nucert_settings, temperature);
  FIELD(nucert_settings, top_k);
  SHOW(sizeof(nucert_batch));
  FIELD(nucert_batch, data);
  FIELD(nucert_batch, rows);
  FIELD(nucert_batch, length);
  FIELD(nucert_batch, stride);
  FIELD(nucert_batch, dtype);
  FIELD(nucert_batch, input);
  FIELD(nucert_batch, scan);
  FIELD(nucert_batch, settings);
  FIELD(nucert_batch, status);
  SHOW(sizeof(nucert_steps));
  FIELD(nucert_steps, rows);
  FIELD(nucert_steps, lengths);
  FIELD(nucert_steps, count);
  FIELD(nucert_steps, dtype);
  FIELD(nucert_steps, scan);
  FIELD(nucert_steps, settings);
  FIELD(nucert_steps, eos_token_id);
  FIELD(nucert_steps, max_new_tokens);
  FIELD(nucert_steps, status);
  SHOW(sizeof(nucert_plugin));
  FIELD(nucert_plugin, description);
  FIELD(nucert_plugin, batches);
  FIELD(nucert_plugin, nucleus);
  FIELD(nucert_plugin, sample);
  FIELD(nucert_plugin, sample_seeded);
  FIELD(nucert_plugin, generate);
  FIELD(nucert_plugin, generate_seeded);
  SHOW(NUCERT_F64);
  SHOW(NUCERT_F32);
  SHOW(NUCERT_BF16);
  SHOW(NUCERT_F16);
  SHOW(NUCERT_LOGITS);
  SHOW(NUCERT_PROBS);
  SHOW(NUCERT_SCAN_ID);
  SHOW(NUCERT_SCAN_RANK);
  SHOW(NUCERT_OK);
  SHOW(NUCERT_INVALID_INPUT);
  SHOW(NUCERT_PRECISION_LIMIT);
  SHOW(NUCERT_OUT_OF_MEMORY);
  SHOW(NUCERT_INTERNAL_ERROR);
  SHOW(NUCERT_ANSWERED);
  SHOW(NUCERT_REFUSED);
  SHOW(NUCERT_UNSUPPORTED);
}
