// llama.cpp's backend samplers as a plugin. Penalties have no such form.
#include "llama_backend.h"
#include "llama_chain.h"

static void draw_tokens(const nucert_request_v2& request, nucert_reply_v2& reply) {
  const llama_sampler_ptr chain(chain_of(&request));
  llama_sampler_chain_add(chain.get(), llama_sampler_init_dist(request.seed));
  const std::span row(static_cast<const float*>(request.row), request.length);
  if (!draw_on_the_backend(chain.get(), row, {reply.tokens, request.count}))
    reply.status = NUCERT_UNSUPPORTED;
}

const nucert_ops_v2* nucert_plugin_v2() {
  static const nucert_ops_v2 ops = {
      .size = sizeof ops,
      .description = R"({"name": "llama.cpp )" LLAMA_BUILD R"(, backend samplers", "dtype": "f32",
          "features": ["masks", "temperature", "greedy", "top_k", "min_p", "logit_bias"]})",
      .sample_seeded = [](const nucert_request_v2* const* requests, nucert_reply_v2* const* replies,
                          size_t) { draw_tokens(**requests, **replies); }};
  return &ops;
}
