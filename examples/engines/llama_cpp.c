/* llama.cpp's sampler chain as a plugin. */
#include "llama_candidates.h"
#include "llama_chain.h"

static void nucleus(const nucert_request_v2* const* requests, nucert_reply_v2* const* replies,
                    size_t count) {
  for (size_t at = 0; at < count; ++at) {
    struct llama_sampler* chain = chain_of(requests[at]);
    const llama_token_data_array left =
        apply_to_logits(chain, requests[at]->row, requests[at]->length);
    for (size_t i = 0; i < left.size; ++i)
      replies[at]->kept[left.data[i].id] = left.data[i].logit != -INFINITY;
    free(left.data);
    llama_sampler_free(chain);
  }
}

static void sample_seeded(const nucert_request_v2* const* requests, nucert_reply_v2* const* replies,
                          size_t count) {
  for (size_t at = 0; at < count; ++at) {
    const nucert_request_v2* request = requests[at];
    struct llama_sampler* chain = chain_of(request);
    llama_sampler_chain_add(chain, llama_sampler_init_dist(request->seed));
    for (size_t i = 0; i < request->count; ++i)
      replies[at]->tokens[i] = select_token(chain, request->row, request->length);
    llama_sampler_free(chain);
  }
}

const nucert_ops_v2* nucert_plugin_v2(void) {
  static const nucert_ops_v2 ops = {
      .size = sizeof ops,
      .description =
          "{\"name\": \"llama.cpp " LLAMA_BUILD
          "\", \"dtype\": \"f32\", \"features\": [\"masks\", \"temperature\", \"greedy\","
          " \"top_k\", \"min_p\", \"logit_bias\", \"repetition_penalty\","
          " \"presence_penalty\", \"frequency_penalty\"]}",
      .nucleus = nucleus,
      .sample_seeded = sample_seeded,
  };
  return &ops;
}
