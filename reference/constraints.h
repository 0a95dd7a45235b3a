// What a request may not say, and where it stops (docs/scenarios.md).
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "reference/step.h"

namespace nucert::reference {

struct Constraints {
  Id eos_token_id = -1;
  std::vector<Id> stop_token_ids;
  std::int64_t min_tokens = 0;
  std::vector<std::vector<Id>> bad_words;
  std::vector<std::vector<Id>> grammar;

  bool stops_at(Id token) const;
  bool has_masks() const { return min_tokens > 0 || !bad_words.empty() || !grammar.empty(); }
  bool operator==(const Constraints&) const = default;
};

enum class Mask { kNone, kMinTokens, kBadWord, kGrammar };

// What masks a token after this output. `previous` is the last token, of the prompt if need be.
Mask mask_on(Id token, const Constraints& constraints, Id previous, std::span<const Id> output);

// The row with -infinity for each token that is masked there.
std::vector<double> masked(Row row, const Constraints& constraints, Id previous,
                           std::span<const Id> output);

// A table is a model: after token t comes its entry t modulo its size.
template <class Entry>
const Entry& entry_after(const std::vector<Entry>& table, Id token) {
  return table[static_cast<std::size_t>(token) % table.size()];
}

}  // namespace nucert::reference
