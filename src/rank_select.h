// Weighted selection: where in the ranking the running mass reaches a target, without sorting.
#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "src/candidates.h"
#include "src/finding.h"
#include "src/kept_set.h"
#include "src/run_tally.h"

namespace nucert::detail {

// A place in the ranking, with the computed mass of the tokens before it and its own weight.
template <class T>
struct RankedPlace {
  T key;
  std::size_t nth;
  bool last_of_ties;
  double mass_before;
  double weight;
  double total;
  double shared = 0;  // A sum that went, as one number, into both mass_before and total.
  double rough = 0;   // The part of the total that was only weighed roughly.
  const Sublist<T>* head = nullptr;
  AnyTally tally{};

  Finding<T> finding() const { return {{key, nth, last_of_ties}, head, tally}; }
};

// What a place points to lasts until the next selection.
template <class T>
class RankSelector {
 public:
  // Where the mass reaches this share of the total. Rounding may put the place a little
  // off, so callers verify it; the masses that come with it are always within summation_error.
  RankedPlace<T> at_share(const Candidates<T>& candidates, const Weighing<T>& weighing,
                          double share);
  // The same, with the tail weighed only roughly. Nothing unless a few tokens dominate the row.
  std::optional<RankedPlace<T>> at_share_roughly(const Candidates<T>& candidates,
                                                 const Weighing<T>& weighing, double share);
  // The same for a given mass. The candidates need no block tops.
  RankedPlace<T> at_mass(const Candidates<T>& candidates, const Weighing<T>& weighing,
                         double target);

  // The place of the token with this rank, from 1. Counting is exact.
  RankedPlace<T> at_count(const Candidates<T>& candidates, std::size_t count);

 private:
  RankedPlace<T> select(const Candidates<T>& candidates, const Weighing<T>& weighing, double total,
                        double target);
  // Nothing unless the head reaches the target. The place's total is the head's.
  std::optional<RankedPlace<T>> select_in_head(T top, const Weighing<T>& weighing, double head_mass,
                                               double target);
  RankedPlace<T> select_by_tally(const Candidates<T>& candidates, const Weighing<T>& weighing,
                                 double share, T low, T high);

  Sublist<T> head_;
  RunTally<T> tally_;
  std::array<Scratch<T>, 2> pools_;
  std::array<Scratch<T>, 2> top_pools_;
};

}  // namespace nucert::detail
