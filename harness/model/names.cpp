#include <tuple>

#include "harness/model/property.h"

namespace nucert {

#define NUCERT_NAMES(Enum, ...)                                 \
  template <>                                                   \
  std::span<const std::string_view> names_of<harness::Enum>() { \
    static constexpr std::string_view kNames[] = {__VA_ARGS__}; \
    return kNames;                                              \
  }

NUCERT_NAMES(Event::Kind, "add", "step", "remove", "preempt")
NUCERT_NAMES(Reply::Kind, "wrong-answer", "error", "unsupported", "malformed", "crash", "hang")
NUCERT_NAMES(ReturnedRow::Kind, "probs", "weights", "logits")
NUCERT_NAMES(Layout, "contiguous", "offset", "padded", "strided")
NUCERT_NAMES(Dtype, "f64", "f32", "bf16", "f16")
NUCERT_NAMES(Input, "logits", "probs")
NUCERT_NAMES(Scan, "id", "rank")
NUCERT_NAMES(Level, "exact", "faithful", "distribution")
NUCERT_NAMES(Feature, "masks", "temperature", "greedy", "top_k", "validation", "min_p",
             "logit_bias", "repetition_penalty", "presence_penalty", "frequency_penalty",
             "any_chain", "stop_token_ids", "min_tokens", "bad_words", "grammar", "preemption",
             "drafts", "unseeded")
NUCERT_NAMES(Departure, "any-tie", "top-p-keeps-ties", "top-k-keeps-ties", "strict-threshold",
             "temperature-last", "joint-top-k", "in-place", "strict-min-p", "unstable-ties",
             "tiny-temperature-greedy", "shared-generator")
NUCERT_NAMES(Reads, "all", "output")
NUCERT_NAMES(Effort, "smoke", "quick", "standard", "thorough")

template <>
std::span<const std::string_view> names_of<harness::Op>() {
  static constexpr auto kNames =
      std::apply([](const auto&... rule) { return std::array{rule.name...}; }, harness::kOpRules);
  return kNames;
}

template <>
std::span<const std::string_view> names_of<harness::Property>() {
#define NUCERT_ID(enumerator, definition) harness::with_hyphens(#definition),
  static const std::vector<std::string> ids = {NUCERT_PROPERTIES(NUCERT_ID)};
#undef NUCERT_ID
  static const std::vector<std::string_view> names(ids.begin(), ids.end());
  return names;
}

// The points are the links, and two more.
template <>
std::span<const std::string_view> names_of<harness::Point>() {
  static const std::vector<std::string_view> names = [] {
    std::vector<std::string_view> all;
    for (const harness::Link link : harness::Chain()) all.push_back(reference::rule_of(link).name);
    all.insert(all.end(), {"raw", "final"});
    return all;
  }();
  return names;
}

template <>
std::span<const std::string_view> names_of<harness::Link>() {
  return names_of<harness::Point>().first(harness::kLinkCount);
}

}  // namespace nucert
