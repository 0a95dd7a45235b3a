// The fast stages: answer a question in float32 or float64 vectors, or say "unsure".
#pragma once

#include <optional>

#include "src/candidates.h"
#include "src/rank_select.h"

namespace nucert::detail {

// Nothing if the temperature is too extreme for T.
template <class T>
std::optional<Weighing<T>> weighing_for(const Candidates<T>& candidates);

// If it is sure, the crossing is the correctly rounded one. Otherwise it is a guess.
struct Attempt {
  bool sure = false;
  Crossing crossing;
};

template <class T>
class VectorStage {
 public:
  Attempt answer(const Candidates<T>& candidates, Question question);

  // For the float64 stage: a quick second look where the float32 stage was unsure of its guess.
  // In rank order it leaves a tally.
  Attempt refine(const Candidates<float>& candidates, Question question, Crossing guessed);

  // The place of the kth token in the ranking. Counting is exact, so this is never unsure.
  Crossing kth(const Candidates<T>& candidates, std::size_t k) {
    return selector_.at_count(candidates, k).crossing();
  }

  // A draw in ID order from the nucleus that tally() has cut. The position is within the row.
  template <class Key>
  Attempt draw_from_tally(const Candidates<Key>& row, double threshold);

  Sublist<T>& head() { return selector_.head(); }
  RunTally<T>& tally() { return selector_.tally(); }

 private:
  RankSelector<T> selector_;
  Scratch<double> run_masses_;
  Scratch<T> wide_keys_;
};

template <>
Attempt VectorStage<double>::refine(const Candidates<float>& candidates, Question question,
                                    Crossing guessed);

// Tests scale a stage's error bound, to show that the properties notice when it is too small.
template <class T>
inline double error_bound_scale = 1;

}  // namespace nucert::detail
