// A sampler with a special path for one vocabulary size, and a fault on that path alone.
// `nucert certify` never tries that size; the fuzzer sees the comparison and does.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <vector>

#include "nucert/plugin.h"

namespace {

constexpr std::size_t kTunedVocabulary = 7919;

void nucleus(const nucert_batch* batch, std::uint8_t* kept) {
  const auto* const logits = static_cast<const double*>(batch->data);
  std::vector<std::size_t> ranking(batch->length);
  std::iota(ranking.begin(), ranking.end(), 0);
  if (batch->length == kTunedVocabulary) ranking.resize(kTunedVocabulary / 64 * 64);  // The fault.
  std::stable_sort(ranking.begin(), ranking.end(),
                   [&](std::size_t a, std::size_t b) { return logits[a] > logits[b]; });

  const auto weight = [&](std::size_t id) { return std::exp(logits[id] - logits[ranking[0]]); };
  double total = 0;
  for (const std::size_t id : ranking) total += weight(id);
  double mass = 0;
  for (const std::size_t id : ranking) {
    kept[id] = 1;
    mass += weight(id);
    if (mass >= batch->settings->top_p * total) break;
  }
}

}  // namespace

const nucert_plugin* nucert_plugin_v1() {
  static constexpr nucert_plugin kPlugin = {.nucleus = nucleus};
  return &kPlugin;
}
