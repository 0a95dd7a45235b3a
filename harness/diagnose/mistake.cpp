#include "harness/diagnose/mistake.h"

#include <array>

template <>
std::span<const std::string_view> nucert::names_of<nucert::harness::Mistake>() {
  static constexpr auto kNames = std::to_array<std::string_view>({"crossing-token-dropped",
                                                                  "extra-token",
                                                                  "cut-at-one-minus-p",
                                                                  "no-cut",
                                                                  "empty-nucleus",
                                                                  "threshold-never-reached",
                                                                  "threshold-shifted",
                                                                  "strict-comparison",
                                                                  "cut-not-renormalised",
                                                                  "least-tokens-kept",
                                                                  "ties-kept",
                                                                  "ties-dropped",
                                                                  "top-k-off-by-one",
                                                                  "absolute-min-p",
                                                                  "min-p-on-logits",
                                                                  "hidden-top-k",
                                                                  "hidden-top-p",
                                                                  "hidden-min-p",
                                                                  "least-likely-first",
                                                                  "not-sorted",
                                                                  "rank-for-id",
                                                                  "tie-order",
                                                                  "link-order",
                                                                  "ignored-setting",
                                                                  "wrong-temperature",
                                                                  "wrong-bias",
                                                                  "penalties-swapped",
                                                                  "penalty-sign",
                                                                  "penalty-count",
                                                                  "penalty-after-softmax",
                                                                  "wrong-history",
                                                                  "edit-skips-token",
                                                                  "log-probability-point",
                                                                  "log-probability-base",
                                                                  "narrow-arithmetic",
                                                                  "ordinary-rounding",
                                                                  "softmax-overflow",
                                                                  "softmax-twice",
                                                                  "finite-mask",
                                                                  "always-greedy",
                                                                  "uniform-draw",
                                                                  "draw-not-renormalised",
                                                                  "wrong-scan-order",
                                                                  "inclusive-draw",
                                                                  "wrong-fallback",
                                                                  "cut-token-drawn",
                                                                  "eos-ignored",
                                                                  "eos-left-out",
                                                                  "limit-off-by-one",
                                                                  "first-step-reused",
                                                                  "batch-shares-setting",
                                                                  "mixed-batch",
                                                                  "batch-fails",
                                                                  "seed-ignored",
                                                                  "generator-not-advanced",
                                                                  "seed-plus-step",
                                                                  "seed-depends-on-batch",
                                                                  "input-overwritten",
                                                                  "read-past-end",
                                                                  "invalid-input-accepted",
                                                                  "valid-input-fails",
                                                                  "stale-state",
                                                                  "unknown"});
  static_assert(kNames.size() == static_cast<std::size_t>(harness::Mistake::kUnknown) + 1);
  return kNames;
}

namespace nucert::harness {

std::string sentence_of(const Cause& cause) {
  return cause.id == Mistake::kUnknown ? cause.text : "It behaves as if " + cause.text + ".";
}

}  // namespace nucert::harness
