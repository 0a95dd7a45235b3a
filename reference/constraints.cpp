#include "reference/constraints.h"

#include <algorithm>
#include <cmath>

namespace nucert::reference {
namespace {

bool awaits_last_token(std::span<const Id> word, std::span<const Id> output) {
  const std::span<const Id> rest = word.first(word.size() - 1);
  return rest.size() <= output.size() && std::ranges::equal(rest, output.last(rest.size()));
}

}  // namespace

bool Constraints::stops_at(Id token) const {
  return token == eos_token_id || std::ranges::count(stop_token_ids, token) > 0;
}

Mask mask_on(Id token, const Constraints& constraints, Id previous, std::span<const Id> output) {
  if (std::ssize(output) < constraints.min_tokens && constraints.stops_at(token))
    return Mask::kMinTokens;
  for (const std::vector<Id>& word : constraints.bad_words) {
    if (word.back() == token && awaits_last_token(word, output)) return Mask::kBadWord;
  }
  if (constraints.grammar.empty()) return Mask::kNone;
  const bool listed = std::ranges::count(entry_after(constraints.grammar, previous), token) > 0;
  return listed ? Mask::kNone : Mask::kGrammar;
}

std::vector<double> masked(Row row, const Constraints& constraints, Id previous,
                           std::span<const Id> output) {
  std::vector<double> values(row.begin(), row.end());
  if (!constraints.grammar.empty()) {
    std::ranges::fill(values, -INFINITY);
    for (const Id token : entry_after(constraints.grammar, previous)) values[token] = row[token];
  }
  if (std::ssize(output) < constraints.min_tokens) {
    for (const Id token : constraints.stop_token_ids) values[token] = -INFINITY;
    if (constraints.eos_token_id >= 0) values[constraints.eos_token_id] = -INFINITY;
  }
  for (const std::vector<Id>& word : constraints.bad_words) {
    if (awaits_last_token(word, output)) values[word.back()] = -INFINITY;
  }
  return values;
}

}  // namespace nucert::reference
