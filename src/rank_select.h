// Weighted selection: where in the ranking the running mass reaches a target, without sorting.
#pragma once

#include <array>
#include <cstddef>

#include "src/candidates.h"

namespace nucert::detail {

// A place in the ranking, with the computed mass of the tokens before it and its own weight.
template <class T>
struct RankedPlace {
  T key;
  std::size_t nth;
  bool last_of_ties;
  double mass_before;
  double weight;
};

template <class T>
class RankSelector {
 public:
  // `total` is the candidates' mass. Rounding may put the place a little off, so callers verify
  // it; the masses that come with it are always within summation_error. Counts are exact.
  RankedPlace<T> select(const Candidates<T>& candidates, const Weighing<T>& weighing, double total,
                        double target);

 private:
  std::array<Scratch<T>, 2> pools_;
  std::array<Scratch<T>, 2> top_pools_;
};

}  // namespace nucert::detail
