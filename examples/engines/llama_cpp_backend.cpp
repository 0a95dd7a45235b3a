// llama.cpp's backend samplers as a plugin. They add operations to a model's graph, so this builds
// a graph that holds only the logits, and computes it on the CPU. Penalties have no such form.
#include <ggml-cpp.h>
#include <ggml-cpu.h>
#include <llama-cpp.h>

#include "llama_chain.h"

static void draw_tokens(const nucert_request_v2& request, nucert_reply_v2& reply) {
  static const ggml_backend_ptr cpu(ggml_backend_cpu_init());
  ggml_backend_cpu_set_n_threads(cpu.get(), 1);
  const llama_sampler_ptr chain(chain_of(&request));
  llama_sampler_chain_add(chain.get(), llama_sampler_init_dist(request.seed));
  if (!chain->iface->backend_init(chain.get(), ggml_backend_cpu_buffer_type())) {
    reply.status = NUCERT_UNSUPPORTED;
    return;
  }

  const size_t bytes = GGML_DEFAULT_GRAPH_SIZE * ggml_tensor_overhead() + ggml_graph_overhead();
  const ggml_context_ptr context(ggml_init({bytes, nullptr, /*no_alloc=*/true}));
  ggml_cgraph* const graph = ggml_new_graph(context.get());
  ggml_tensor* const logits =
      ggml_new_tensor_1d(context.get(), GGML_TYPE_F32, static_cast<int64_t>(request.length));
  llama_sampler_data data = {logits, nullptr, nullptr, nullptr};
  chain->iface->backend_apply(chain.get(), context.get(), graph, &data);
  ggml_build_forward_expand(graph, data.sampled);
  const ggml_backend_buffer_ptr memory(ggml_backend_alloc_ctx_tensors(context.get(), cpu.get()));

  for (size_t i = 0; i < request.count; ++i) {
    ggml_backend_tensor_set(logits, request.row, 0, ggml_nbytes(logits));
    chain->iface->backend_set_input(chain.get());
    if (ggml_backend_graph_compute(cpu.get(), graph) != GGML_STATUS_SUCCESS) abort();
    llama_token token = 0;
    ggml_backend_tensor_get(data.sampled, &token, 0, sizeof token);
    reply.tokens[i] = token;
  }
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
