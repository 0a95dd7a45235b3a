// nucert as the last link of a llama.cpp sampler chain, in place of top-k, top-p, temp and dist:
//
//     const auto next_draw = [&] { return nucert::uniform_draw(rng); };
//     llama_sampler_chain_add(chain, nucert_link({.top_p = 0.9}, next_draw));
#include <functional>
#include <vector>

#include <nucert/plugin.h>
#include <nucert/sampler.h>

#include "llama_candidates.h"

llama_sampler* nucert_link(nucert::Settings settings, std::function<double()> next_draw) {
  struct State {
    nucert::Settings settings;
    std::function<double()> next_draw;
    nucert::Sampler sampler = {};
    std::vector<float> logits = {};
  };
  static llama_sampler_i methods = {
      .name = [](const llama_sampler*) { return "nucert"; },
      // Ties and the scan follow the candidates' order: ID order, unless an earlier link sorts.
      .apply =
          [](llama_sampler* link, llama_token_data_array* candidates) {
            State& state = *static_cast<State*>(link->ctx);
            state.logits.resize(candidates->size);
            for (std::size_t i = 0; i < candidates->size; ++i)
              state.logits[i] = candidates->data[i].logit;
            candidates->selected =
                state.sampler.sample(state.logits, state.settings, state.next_draw());
          },
      .clone =
          [](const llama_sampler* link) {
            const State& state = *static_cast<const State*>(link->ctx);
            return nucert_link(state.settings, state.next_draw);
          },
      .free = [](llama_sampler* link) { delete static_cast<State*>(link->ctx); },
  };
  return llama_sampler_init(&methods, new State{settings, std::move(next_draw)});
}

// The rest is only for certifying that chain.
static void sample(const nucert_batch* batch, const double* draws, size_t count, int64_t* tokens) {
  const auto [top_p, temperature, top_k] = *batch->settings;
  llama_sampler* chain = llama_sampler_chain_init(llama_sampler_chain_default_params());
  llama_sampler_chain_add(chain,
                          nucert_link({top_p, temperature, top_k}, [&] { return *draws++; }));
  for (size_t i = 0; i < count; ++i)
    tokens[i] = select_token(chain, static_cast<const float*>(batch->data), batch->length);
  llama_sampler_free(chain);
}

const nucert_plugin* nucert_plugin_v1() {
  static const nucert_plugin plugin = {
      .description = R"({"name": "nucert in llama.cpp )" LLAMA_BUILD R"(", "dtype": "f32",
          "arithmetic": "f64", "features": ["masks", "temperature", "greedy", "top_k"]})",
      .sample = sample};
  return &plugin;
}
