// The edits that the shrinker tries. None of them asks the subject anything.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "harness/model/case.h"

namespace nucert::harness {

template <class T>
void erase_range(std::vector<T>& items, std::size_t first, std::size_t count) {
  const auto at = [&](std::size_t index) {
    return items.begin() + static_cast<std::ptrdiff_t>(std::min(index, items.size()));
  };
  items.erase(at(first), at(first + count));
}

// Delta debugging: tries to drop ever smaller chunks of a list, from the end first so that IDs keep
// their meaning. `remove` takes the first item and a count, and says whether they stayed out.
template <class Size, class Remove>
void remove_chunks(const Size& size, std::size_t least, const Remove& remove) {
  for (std::size_t chunk = (size() + 1) / 2; chunk > 0; chunk = chunk == 1 ? 0 : (chunk + 1) / 2) {
    // A long list that hardly shrinks would otherwise use the whole budget.
    int misses = 0;
    for (std::size_t end = size(); end > 0 && size() > least && misses < 24;) {
      const std::size_t count = std::min({chunk, end, size() - least});
      end -= count;
      misses += remove(end, count) ? 0 : 1;
    }
  }
}

// Equality under which NaN equals itself, so that invalid cases settle too.
bool identical(Trial a, Trial b);

// Removes these tokens from every row, and renumbers the IDs that the request names.
void remove_tokens(Case& request, std::size_t first, std::size_t count);

// Removes tokens while the others keep their probability, and top-k its distance from the end.
void remove_compensating(Case& request, std::size_t first, std::size_t count);

// The heaviest token and a few of the lightest, made lighter by `drop`.
Values heaviest_and_lightest(Values logits, double drop, Dtype dtype);

// Simpler numbers to try in place of this one, simplest first.
Values rounder_than(double value, Dtype dtype);

}  // namespace nucert::harness
