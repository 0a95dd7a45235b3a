/* What llama_sampler_sample does with a context's logits, for logits that come from no model. */
#pragma once

#include <llama.h>
#include <math.h>
#include <stdlib.h>

/* The caller frees the result's data. */
static inline llama_token_data_array apply_to_logits(struct llama_sampler* chain,
                                                     const float* logits, size_t length) {
  llama_token_data* const data = (llama_token_data*)malloc(length * sizeof(llama_token_data));
  llama_token_data_array candidates = {data, length, -1, false};
  if (!data) abort();
  for (size_t id = 0; id < length; ++id) {
    const llama_token_data candidate = {(llama_token)id, logits[id], 0};
    data[id] = candidate;
  }
  llama_sampler_apply(chain, &candidates);
  return candidates;
}

/* -1 if the chain selects nothing. */
static inline llama_token select_token(struct llama_sampler* chain, const float* logits,
                                       size_t length) {
  const llama_token_data_array left = apply_to_logits(chain, logits, length);
  const llama_token token = left.selected < 0 ? -1 : left.data[left.selected].id;
  free(left.data);
  return token;
}
