#include "harness/model/subject.h"

namespace nucert {

#define NUCERT_NAMES(Enum, ...)                                 \
  template <>                                                   \
  std::span<const std::string_view> names_of<harness::Enum>() { \
    static constexpr std::string_view kNames[] = {__VA_ARGS__}; \
    return kNames;                                              \
  }

NUCERT_NAMES(Op, "nucleus", "sample", "sample_seeded", "generate", "generate_seeded", "batch")
NUCERT_NAMES(Reply::Kind, "wrong-answer", "error", "unsupported", "malformed", "crash", "hang")
NUCERT_NAMES(Dtype, "f64", "f32", "bf16", "f16")
NUCERT_NAMES(Input, "logits", "probs")
NUCERT_NAMES(Scan, "id", "rank")
NUCERT_NAMES(Level, "exact", "faithful", "distribution")
NUCERT_NAMES(Feature, "masks", "temperature", "greedy", "top_k", "validation")
NUCERT_NAMES(Departure, "any-tie", "top-p-keeps-ties", "top-k-keeps-ties", "strict-threshold",
             "temperature-last", "joint-top-k", "in-place")

}  // namespace nucert
