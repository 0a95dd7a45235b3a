#include "harness/catalogue/known_misses.h"

namespace nucert::harness::catalogue {

std::vector<KnownMiss> known_misses() {
  using enum Shortfall;
  return {
      {"uniform-of-11-bits/"},
      {"min-p-maximum-of-first-block/"},
      {"long-batched-rows-keep-256/"},
      {"widest-nucleus-short-by-0.05/"},
      {"batch-seeds-by-position-past-8/all/f64 under unstable-ties"},
      // It is charged to call-independence.
      {"cut-skipped-one-call-in-50/", kMisnamed},
      {"not-found-throws-below-1/", kLarge},
      {"gumbel-noise-of-8-bits/", kLarge},
      // Too few cases reach strict-draw.
      {"like-llama-cpp/", kInconclusive},
      {"llama-cpp-chain/", kInconclusive},
      {"llama-cpp-chain-final-logprobs/", kInconclusive},
      // Too few cases reach inclusive-threshold.
      {"like-transformers-generate/", kInconclusive},
      {"transformers-chain-generate/", kInconclusive},
      {"vllm-chain-seeded/", kInconclusive},
  };
}

}  // namespace nucert::harness::catalogue
