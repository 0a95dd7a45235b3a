/* llama.cpp's samplers as a plugin, chained in its default order: top-k, top-p, temperature. */
#include "llama_candidates.h"
#include "nucert/plugin.h"

static struct llama_sampler* filters(nucert_settings settings) {
  struct llama_sampler* chain = llama_sampler_chain_init(llama_sampler_chain_default_params());
  const int64_t top_k = settings.top_k < INT32_MAX ? settings.top_k : INT32_MAX;
  llama_sampler_chain_add(chain, llama_sampler_init_top_k((int32_t)top_k));
  llama_sampler_chain_add(chain, llama_sampler_init_top_p((float)settings.top_p, 0));
  llama_sampler_chain_add(chain, llama_sampler_init_temp((float)settings.temperature));
  return chain;
}

static void nucleus(const nucert_batch* batch, uint8_t* kept) {
  struct llama_sampler* chain = filters(*batch->settings);
  const llama_token_data_array left = apply_to_logits(chain, batch->data, batch->length);
  for (size_t i = 0; i < left.size; ++i) kept[left.data[i].id] = left.data[i].logit != -INFINITY;
  free(left.data);
  llama_sampler_free(chain);
}

static void sample_seeded(const nucert_batch* batch, const uint32_t* seed, size_t count,
                          int64_t* tokens) {
  struct llama_sampler* chain = filters(*batch->settings);
  llama_sampler_chain_add(chain, llama_sampler_init_dist(*seed));
  for (size_t i = 0; i < count; ++i) tokens[i] = select_token(chain, batch->data, batch->length);
  llama_sampler_free(chain);
}

const nucert_plugin* nucert_plugin_v1(void) {
  static const nucert_plugin plugin = {
      .description = "{\"name\": \"llama.cpp " LLAMA_BUILD
                     "\", \"dtype\": \"f32\","
                     " \"features\": [\"masks\", \"temperature\", \"greedy\", \"top_k\"],"
                     " \"departures\": [\"any-tie\", \"temperature-last\"]}",
      .nucleus = nucleus,
      .sample_seeded = sample_seeded,
  };
  return &plugin;
}
