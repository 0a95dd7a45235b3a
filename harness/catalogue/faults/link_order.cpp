// Samplers whose links are each right, but run in another order than they declare.
#include "harness/catalogue/changes.h"

namespace nucert::harness::catalogue {
namespace {

using enum Departure;
using enum Property;

// Moves the first link to where the second is.
void move_link(Settings& settings, Link link, Link to) {
  if (settings.chain.has(link) && settings.chain.has(to))
    settings.chain =
        settings.chain.moved(settings.chain.position(link), settings.chain.position(to));
}

Fault moving(std::string name, const Engine& declared, Link link, Link to,
             Departures permitted_by = {}) {
  return {std::move(name),
          kAnyOp,
          reading_input([=](Work& work) { move_link(work.settings, link, to); }),
          kLinkOrder,
          like(declared),
          {.permitted_by = permitted_by}};
}

// Top-k picks its candidates from the row as it was given, and the edits apply only to those.
void cut_before_edits(Work& work) {
  const std::vector<Id> ranking = reference::rank(work.row, work.settings.input);
  if (work.settings.top_k == 0 || work.settings.top_k >= std::ssize(ranking)) return;
  for (const Id id : std::span(ranking).subspan(work.settings.top_k)) work.row[id] = -INFINITY;
  reference::require_valid(reference::refusal(work.row, work.settings));
}

}  // namespace

Faults link_order_faults() {
  return {
      moving("top-p-before-top-k", kDefaultChain, Link::kTopP, Link::kTopK, {kJointTopK}),
      moving("top-k-before-top-p", engine_preset("mlx-lm"), Link::kTopK, Link::kTopP),
      moving("min-p-before-top-p", kDefaultChain, Link::kMinP, Link::kTopP),
      moving("min-p-after-top-p", engine_preset("vllm"), Link::kMinP, Link::kTopP),
      moving("min-p-before-temperature", engine_preset("vllm"), Link::kMinP, Link::kTemperature),
      moving("temperature-after-every-cut", engine_preset("transformers"), Link::kTemperature,
             Link::kMinP, {kTemperatureLast}),
      moving("temperature-before-every-cut", engine_preset("llama.cpp"), Link::kTemperature,
             Link::kTopK),
      moving("temperature-before-min-p", engine_preset("llama.cpp"), Link::kTemperature,
             Link::kMinP),
      moving("bias-after-repetition", kDefaultChain, Link::kLogitBias, Link::kRepetitionPenalty),
      moving("bias-before-repetition", engine_preset("sglang"), Link::kLogitBias,
             Link::kRepetitionPenalty),
      moving("presence-before-repetition", engine_preset("vllm"), Link::kPresencePenalty,
             Link::kRepetitionPenalty),
      moving("frequency-before-repetition", engine_preset("llama.cpp"), Link::kFrequencyPenalty,
             Link::kRepetitionPenalty),
      {"top-k-before-edits", kAnyOp, reading_input(cut_before_edits), {}, like(kDefaultChain)},
      {"long-rows-take-min-p-first",
       kAnyOp,
       reading_input([](Work& work) {
         if (work.row.size() >= 32000) move_link(work.settings, Link::kMinP, Link::kTopP);
       }),
       {},
       like(kDefaultChain),
       {.least_row = 32000}},
      {"batches-take-min-p-first",
       kBatchedOps,
       rewriting_batch([](std::vector<Case>& requests) {
         for (Case& request : requests) move_link(request.settings, Link::kMinP, Link::kTopP);
       }),
       {},
       like(kDefaultChain)},
  };
}

}  // namespace nucert::harness::catalogue
