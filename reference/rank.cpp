// Step 2 of the contract: a stable sort by value, from the largest down.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "reference/step.h"

namespace nucert::reference {
namespace {

// Ranking is most of the cost of judging a long row, and from here on a radix sort is faster.
constexpr std::size_t kLeastForRadix = 512;
constexpr int kDigitBits = 11;

// Keys rise as values fall, and both zeros have one key. A value with few significant bits has low
// digits of zero, whatever its sign, and those passes are skipped.
std::uint64_t key_of(double value) {
  const auto magnitude = std::bit_cast<std::uint64_t>(std::abs(value));
  constexpr std::uint64_t kZero = std::uint64_t{1} << 63;
  return value < 0 ? kZero + magnitude : kZero - magnitude;
}

void radix_sort(std::vector<Id>& ids, Row row) {
  struct Keyed {
    std::uint64_t key;
    Id id;
  };
  std::vector<Keyed> items(ids.size());
  std::uint64_t varying_bits = 0;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    items[i] = {key_of(row[ids[i]]), ids[i]};
    varying_bits |= items[i].key ^ items[0].key;
  }
  std::vector<Keyed> sorted(ids.size());
  for (int shift = std::countr_zero(varying_bits); shift < 64; shift += kDigitBits) {
    const auto digit = [&](const Keyed& item) {
      return item.key >> shift & ((1U << kDigitBits) - 1);
    };
    std::array<std::uint32_t, 1U << kDigitBits> starts{};
    for (const Keyed& item : items) ++starts[digit(item)];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), 0U);
    for (const Keyed& item : items) sorted[starts[digit(item)]++] = item;
    std::swap(items, sorted);
  }
  std::ranges::transform(items, ids.begin(), &Keyed::id);
}

}  // namespace

std::vector<Id> rank(Row row, Input input) {
  const double mask = mask_value(input);
  // Most of a long row is often padding of one value, which is in order as it stands.
  double least = INFINITY;
  for (const double value : row) {
    if (value < least && value != mask) [[unlikely]]
      least = value;
  }
  std::vector<Id> ranking;
  ranking.reserve(row.size());
  for (std::size_t id = 0; id < row.size(); ++id) {
    if (row[id] != least && row[id] != mask) ranking.push_back(static_cast<Id>(id));
  }
  if (ranking.size() >= kLeastForRadix) {
    radix_sort(ranking, row);
  } else {
    std::stable_sort(ranking.begin(), ranking.end(), [&](Id a, Id b) { return row[a] > row[b]; });
  }
  for (std::size_t id = 0; id < row.size(); ++id) {
    if (row[id] == least) ranking.push_back(static_cast<Id>(id));
  }
  return ranking;
}

}  // namespace nucert::reference
