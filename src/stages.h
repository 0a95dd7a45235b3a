// The stages of rising precision, and the order in which they are tried.
#pragma once

#include <optional>
#include <span>
#include <tuple>

#include "src/candidates.h"
#include "src/exact_stage.h"
#include "src/vector_stage.h"

namespace nucert::detail {

// Settles each question in the cheapest stage that is sure. What a result points to lasts until
// the next question. Candidates with rounded edits may throw NeedsDoubles.
class Stages {
 public:
  Finding<float> answer(const Candidates<float>& candidates, Question question);
  Finding<double> answer(const Candidates<double>& candidates, Question question);

  // The place of the kth token in the ranking. Counting is exact, so one stage is enough.
  template <class T>
  Finding<T> kth(const Candidates<T>& candidates, std::size_t k) {
    return std::get<VectorStage<T>>(vector_stages_).kth(candidates, k);
  }

  // The position in the row of a draw in ID order from a tally that has been cut, if it is sure.
  template <class T, class Key>
  std::optional<std::size_t> draw_from_tally(RunTally<T>& tally, const Candidates<Key>& row,
                                             double threshold) {
    const Attempt<T> attempt =
        std::get<VectorStage<T>>(vector_stages_).draw_from_tally(tally, row, threshold);
    if (!attempt.sure) return std::nullopt;
    ++(sizeof(T) == sizeof(float) ? counts_.float32 : counts_.float64);
    return attempt.found.crossing.position;
  }

  // Whether exp((key - top) / temperature), rounded once, is at least the threshold.
  bool ratio_reaches(double key, double top, double temperature, double threshold);

  // A copy of the keys in [low, high], which lasts until the next call.
  template <class T>
  std::span<T> gather(const Candidates<T>& candidates, T low, T high) {
    T* const out = std::get<Scratch<T>>(gathered_).reserve(candidates.keys.size());
    return {out, kernels<T>().gather(candidates.keys, candidates.block_tops, low, high, out)};
  }

  // The result lasts until the next call.
  Candidates<double> widen(const Candidates<float>& candidates);
  static Candidates<double> widen(const Candidates<double>& candidates) { return candidates; }

  const StageCounts& counts() const { return counts_; }
  WorkMeter& meter() { return exact_.meter(); }

 private:
  // Weighs only the heavy tokens precisely. Nothing unless the tail is faint and the answer sure.
  template <class T>
  std::optional<Crossing> answer_from_head(const Candidates<T>& candidates, Question question);
  Crossing answer_exactly(const Candidates<double>& candidates, Question question,
                          const Attempt<double>& unsure);
  void count_exact(int bits);

  std::tuple<VectorStage<float>, VectorStage<double>> vector_stages_;
  ExactStage exact_;
  Scratch<double> wide_keys_;
  Scratch<double> wide_tops_;
  std::tuple<Scratch<float>, Scratch<double>> gathered_;
  StageCounts counts_;
};

}  // namespace nucert::detail
