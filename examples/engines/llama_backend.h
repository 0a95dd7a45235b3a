// Runs llama.cpp's backend samplers without a model. They add operations to a model's graph, so
// this builds a graph that holds only the logits, and computes it on the CPU.
#pragma once

#include <cstdlib>
#include <span>

#include <ggml-cpp.h>
#include <ggml-cpu.h>
#include <llama-cpp.h>

// Fills `tokens` with draws from the row. False if a link of the chain has no backend form.
inline bool draw_on_the_backend(llama_sampler* chain, std::span<const float> row,
                                std::span<int64_t> tokens) {
  static const ggml_backend_ptr cpu(ggml_backend_cpu_init());
  ggml_backend_cpu_set_n_threads(cpu.get(), 1);
  if (!chain->iface->backend_init(chain, ggml_backend_cpu_buffer_type())) return false;

  const size_t bytes = GGML_DEFAULT_GRAPH_SIZE * ggml_tensor_overhead() + ggml_graph_overhead();
  const ggml_context_ptr context(ggml_init({bytes, nullptr, /*no_alloc=*/true}));
  ggml_cgraph* const graph = ggml_new_graph(context.get());
  ggml_tensor* const logits = ggml_new_tensor_1d(context.get(), GGML_TYPE_F32, std::ssize(row));
  llama_sampler_data data = {logits, nullptr, nullptr, nullptr};
  chain->iface->backend_apply(chain, context.get(), graph, &data);
  ggml_build_forward_expand(graph, data.sampled);
  const ggml_backend_buffer_ptr memory(ggml_backend_alloc_ctx_tensors(context.get(), cpu.get()));

  for (int64_t& token : tokens) {
    ggml_backend_tensor_set(logits, row.data(), 0, row.size_bytes());
    chain->iface->backend_set_input(chain);
    if (ggml_backend_graph_compute(cpu.get(), graph) != GGML_STATUS_SUCCESS) std::abort();
    llama_token sampled = 0;
    ggml_backend_tensor_get(data.sampled, &sampled, 0, sizeof sampled);
    token = sampled;
  }
  return true;
}
