// A mistake by name, as findings and waivers give it. `nucert list mistakes` has the IDs.
#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace nucert::harness {

// What a finding is called when no mistake fits. None foretells an answer.
inline constexpr const char* kUnknownCause = "unknown";
inline constexpr const char* kStaleStateCause = "stale-state";
inline constexpr const char* kBatchStateCause = "batch-state";
inline constexpr const char* kDraftsCause = "lossy-drafts";

struct Cause {
  // A fitted number, the name of a type or a link, or an order of links.
  using Value = std::variant<std::monostate, double, std::string, std::vector<std::string>>;

  std::string id = kUnknownCause;
  // It follows "behaves as if". For an unknown cause it is a sentence on what was seen.
  std::string text;
  Value value;
  // Tells apart the mistakes that have one ID and one value, so that a waiver excuses just one.
  std::string how;

  bool operator==(const Cause&) const = default;
};

// Whether it is a mistake of the table, and none of the causes above.
bool foretells_answers(const Cause& cause);

// "It behaves as if top-k 40 were on."
std::string sentence_of(const Cause& cause);

// "extra-token", "hidden-top-k=40" or "wrong-temperature=1.1:times".
std::string waiver_of(const Cause& cause);

}  // namespace nucert::harness
