// The fast stages: answer a question in float32 or float64 vectors, or say "unsure".
#pragma once

#include "src/candidates.h"
#include "src/rank_select.h"

namespace nucert::detail {

template <class T>
struct Attempt {
  bool sure = false;  // The crossing is the correctly rounded one. Otherwise it is a guess.
  bool is_best_guess = false;  // Another search in this precision would do no better.
  Finding<T> found;
};

// What a result points to lasts until the next question.
template <class T>
class VectorStage {
 public:
  Attempt<T> answer(const Candidates<T>& candidates, Question question);

  // For the float64 stage: a quick second look where the float32 stage was unsure of its guess.
  Attempt<T> refine(const Candidates<float>& candidates, Question question, Crossing guessed);

  // The place of the kth token in the ranking. Counting is exact, so this is never unsure.
  Finding<T> kth(const Candidates<T>& candidates, std::size_t k) {
    return selector_.at_count(candidates, k).finding();
  }

  // A draw in ID order from the nucleus of a tally that has been cut. The position is in the row.
  template <class Key>
  Attempt<T> draw_from_tally(RunTally<T>& tally, const Candidates<Key>& row, double threshold);

 private:
  RankSelector<T> selector_;
  RunTally<T> refined_tally_;
  Scratch<double> run_masses_;
  Scratch<T> wide_keys_;
};

template <>
Attempt<double> VectorStage<double>::refine(const Candidates<float>& candidates, Question question,
                                            Crossing guessed);

}  // namespace nucert::detail
