// llama.cpp's samplers in the order of a chain, if the build found that library.
#pragma once

#include <functional>
#include <span>

#include "nucert/chain.h"

#ifdef NUCERT_HAS_LLAMA
#include <memory>
#include <vector>

#include <llama.h>
#endif

namespace nucert::bench {

using LlamaPeer = std::function<int(std::span<const float>)>;

#ifdef NUCERT_HAS_LLAMA

// Null for a link that is off. One sampler has all three penalties.
inline llama_sampler* llama_link(Link link, const Chain& chain, int vocabulary) {
  const auto narrow = [](double value) { return static_cast<float>(value); };
  if (link == Link::kLogitBias && !chain.logit_bias.empty()) {
    std::vector<llama_logit_bias> biases;
    for (const auto [token, bias] : chain.logit_bias)
      biases.push_back({static_cast<llama_token>(token), narrow(bias)});
    return llama_sampler_init_logit_bias(vocabulary, static_cast<int>(biases.size()),
                                         biases.data());
  }
  if (link == Link::kRepetitionPenalty && !chain.output_tokens.empty()) {
    llama_sampler* const penalties = llama_sampler_init_penalties(
        static_cast<int>(chain.output_tokens.size()), narrow(chain.repetition_penalty),
        narrow(chain.frequency_penalty), narrow(chain.presence_penalty));
    for (const std::int64_t token : chain.output_tokens)
      llama_sampler_accept(penalties, static_cast<llama_token>(token));
    return penalties;
  }
  if (link == Link::kTemperature && chain.temperature != 1)
    return llama_sampler_init_temp(narrow(chain.temperature));
  if (link == Link::kTopK && chain.top_k > 0)
    return llama_sampler_init_top_k(static_cast<int>(chain.top_k));
  if (link == Link::kTopP && chain.top_p < 1)
    return llama_sampler_init_top_p(narrow(chain.top_p), 1);
  if (link == Link::kMinP && chain.min_p > 0)
    return llama_sampler_init_min_p(narrow(chain.min_p), 1);
  return nullptr;
}

inline LlamaPeer make_llama_peer(const Chain& chain, int vocabulary) {
  const std::shared_ptr<llama_sampler> samplers(
      llama_sampler_chain_init(llama_sampler_chain_default_params()), llama_sampler_free);
  for (const Link link : chain.links) {
    if (llama_sampler* const sampler = llama_link(link, chain, vocabulary))
      llama_sampler_chain_add(samplers.get(), sampler);
  }
  llama_sampler_chain_add(samplers.get(), llama_sampler_init_dist(1));
  // Filling the candidates is part of every call in llama.cpp too.
  return [samplers, data = std::vector<llama_token_data>()](std::span<const float> logits) mutable {
    data.resize(logits.size());
    for (std::size_t id = 0; id < logits.size(); ++id)
      data[id] = {static_cast<llama_token>(id), logits[id], 0};
    llama_token_data_array candidates = {data.data(), data.size(), -1, false};
    llama_sampler_apply(samplers.get(), &candidates);
    return candidates.data[candidates.selected].id;
  };
}

#else

inline LlamaPeer make_llama_peer(const Chain& /*chain*/, int /*vocabulary*/) { return {}; }

#endif

}  // namespace nucert::bench
