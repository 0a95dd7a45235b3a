// llama.cpp's top-p and then dist samplers, if the build found that library.
#pragma once

#include <functional>
#include <span>

#ifdef NUCERT_HAS_LLAMA
#include <memory>
#include <vector>

#include <llama.h>
#endif

namespace nucert::bench {

using Peer = std::function<int(std::span<const float>)>;

// Empty without llama.cpp.
inline Peer make_llama_peer([[maybe_unused]] double top_p) {
#ifdef NUCERT_HAS_LLAMA
  const std::shared_ptr<llama_sampler> chain(
      llama_sampler_chain_init(llama_sampler_chain_default_params()), llama_sampler_free);
  llama_sampler_chain_add(chain.get(), llama_sampler_init_top_p(static_cast<float>(top_p), 1));
  llama_sampler_chain_add(chain.get(), llama_sampler_init_dist(1));
  // Filling the candidates is part of every call in llama.cpp too.
  return [chain, data = std::vector<llama_token_data>()](std::span<const float> logits) mutable {
    data.resize(logits.size());
    for (std::size_t id = 0; id < logits.size(); ++id)
      data[id] = {static_cast<llama_token>(id), logits[id], 0};
    llama_token_data_array candidates = {data.data(), data.size(), -1, false};
    llama_sampler_apply(chain.get(), &candidates);
    return candidates.data[candidates.selected].id;
  };
#else
  return {};
#endif
}

}  // namespace nucert::bench
