// Top-k, for the judge and the generators.
#include <algorithm>

#include "harness/generate/aim.h"
#include "harness/generate/rows.h"
#include "harness/judge/chain_readings.h"
#include "harness/links/links.h"

namespace nucert::harness {
namespace {

std::vector<std::size_t> top_k_counts(const CutBasis& cut) {
  const RankedRow& row = cut.row;
  const std::size_t k = reference::survivors(row.size(), cut.settings);
  std::vector<std::size_t> counts = {k};
  // Greedy decoding gives one token, whatever top-k does with ties.
  if (!cut.rules.departures.has(Departure::kTopKKeepsTies) || k == row.size() ||
      cut.settings.greedy())
    return counts;

  const std::vector<Window> near = near_places(row, cut.weighed, cut.rounding, 0, SIZE_MAX);
  const Window group = near[k - 1];
  // Near ties may merge, or rank either way, so among them the group may have any size.
  const bool all_tied = row.surely_tied(group.first, group.end - 1);
  for (std::size_t count = all_tied ? std::max(group.end, k + 1) : k + 1; count <= group.end;
       ++count)
    counts.push_back(count);
  if (k > cut.weighed.first_underflow && counts.back() < row.size()) counts.push_back(row.size());
  return counts;
}

// A number of tokens, below `end`, whose last is tied with the next in the ranking.
std::optional<std::size_t> count_inside_tie(const Values& row, std::size_t end, Input input,
                                            Random& random) {
  const std::vector<Id> ranking = reference::rank(row, input);
  std::vector<std::size_t> counts;
  for (std::size_t count = 1; count < std::min(end, ranking.size()); ++count) {
    if (row[ranking[count]] == row[ranking[count - 1]]) counts.push_back(count);
  }
  return counts.empty() ? std::nullopt : std::optional(random.pick(counts));
}

std::size_t choose(const LinkAim& aim) {
  Random& random = aim.random;
  const std::size_t length = aim.row.size();
  const std::size_t unpadded = is_padded(aim.recipe, aim.form) ? aim.recipe.length : length;
  if (aim.recipe.top_k_inside_tie) {
    if (const auto count = count_inside_tie(aim.row, unpadded, aim.form.input, random))
      return *count;
  }
  const std::size_t inside = random.between(1, std::max<std::size_t>(unpadded - 1, 1));
  const auto few =
      static_cast<std::size_t>(random.log_uniform(1, static_cast<double>(unpadded) + 1));
  // The last three are few, or negative, if they are narrowed.
  const std::size_t beyond =
      random.pick<std::size_t>({length, length + 1, 2 * length + 7, 40, 50, 0x7FFFFFFF, 0x100 + few,
                                0x8000 + few, 0x10000 + few});
  return std::max<std::size_t>(
      random.pick<std::size_t>({inside, inside, inside, few, few, 1, length - 1, beyond}), 1);
}

}  // namespace

LinkTraits top_k_traits() {
  return {.feature = Feature::kTopK,
          .type = LinkTraits::Type::kWhole,
          .help = "Default 0, off",
          .aim = [](const LinkAim& aim) { aim.set(Link::kTopK, static_cast<double>(choose(aim))); },
          .allowed_counts = top_k_counts};
}

}  // namespace nucert::harness
