/* llama.cpp's links in its default order, without the draw. */
#pragma once

#include <llama.h>
#include <nucert/plugin.h>
#include <stdlib.h>

static inline llama_token token_in_row(int64_t id, size_t length) {
  return id >= 0 && (size_t)id < length ? (llama_token)id : LLAMA_TOKEN_NULL;
}

static inline struct llama_sampler* logit_bias_of(const nucert_settings_v2* settings,
                                                  size_t length) {
  llama_logit_bias* const biases =
      (llama_logit_bias*)calloc(settings->bias_count + 1, sizeof(llama_logit_bias));
  if (!biases) abort();
  for (size_t i = 0; i < settings->bias_count; ++i) {
    biases[i].token = token_in_row(settings->bias_tokens[i], length);
    biases[i].bias = (float)settings->bias_values[i];
  }
  struct llama_sampler* const link =
      llama_sampler_init_logit_bias((int32_t)length, (int32_t)settings->bias_count, biases);
  free(biases);
  return link;
}

/* The caller frees the result. */
static inline struct llama_sampler* chain_of(const nucert_request_v2* request) {
  const nucert_settings_v2* const settings = request->settings;
  const int32_t penalty_last_n = 64;
  const int32_t top_k = settings->top_k < INT32_MAX ? (int32_t)settings->top_k : INT32_MAX;
  struct llama_sampler* const links[] = {
      logit_bias_of(settings, request->length),
      llama_sampler_init_penalties(penalty_last_n, (float)settings->repetition_penalty,
                                   (float)settings->frequency_penalty,
                                   (float)settings->presence_penalty),
      llama_sampler_init_top_k(top_k),
      llama_sampler_init_top_p((float)settings->top_p, 0),
      llama_sampler_init_min_p((float)settings->min_p, 0),
      llama_sampler_init_temp((float)settings->temperature)};
  struct llama_sampler* const chain =
      llama_sampler_chain_init(llama_sampler_chain_default_params());
  /* NOLINTNEXTLINE(modernize-loop-convert): this header is C too. */
  for (size_t i = 0; i < sizeof links / sizeof(struct llama_sampler*); ++i)
    llama_sampler_chain_add(chain, links[i]);

  /* Its server shows the chain the prompt, and then each token that is produced. */
  for (size_t i = 0; i < settings->prompt_count; ++i)
    llama_sampler_accept(chain, token_in_row(settings->prompt_tokens[i], request->length));
  for (size_t i = 0; i < settings->output_count; ++i)
    llama_sampler_accept(chain, token_in_row(settings->output_tokens[i], request->length));
  return chain;
}
