#include "harness/model/watched_draw.h"

#include <algorithm>
#include <functional>

#include "reference/masses.h"

namespace nucert::harness {

Reply reply_from(WatchedDraw draw, const Case& request) {
  const Values& row = request.rows.front();
  if (reference::refusal(request.settings) || reference::refusal(row, request.settings))
    return Reply::answer(draw.tokens);
  const auto outside = [&](Id token) { return token < 0 || token >= std::ssize(row); };
  if (std::ranges::any_of(draw.tokens, outside)) return Reply::answer(draw.tokens);

  ReturnedRow seen{ReturnedRow::Kind::kWeights, Dtype::kF32, Values(row.size()), draw.floor};
  auto next = draw.weights.begin();
  for (const Id token : draw.tokens) seen.values[token] = *next++;
  const bool inferred = next != draw.weights.end();
  std::sort(next, draw.weights.end(), std::greater<>());
  const auto give = [&](Id token) {
    if (next != draw.weights.end() && seen.values[token] == 0) seen.values[token] = *next++;
  };
  if (inferred) {
    std::ranges::for_each(
        reference::rank(reference::edited(row, request.settings), request.settings.input), give);
    // Any weights that are left must be those of masked tokens.
    for (Id token = 0; token < std::ssize(row); ++token) give(token);
  }
  std::vector<Id> kept = seen.kept();
  return {.tokens = std::move(kept), .returned = std::move(seen), .ties_unseen = inferred};
}

}  // namespace nucert::harness
