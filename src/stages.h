// The stages of rising precision, and the order in which they are tried.
#pragma once

#include <span>
#include <tuple>

#include "src/candidates.h"
#include "src/vector_stage.h"

namespace nucert::detail {

// Settles each question in the cheapest stage that is sure.
class Stages {
 public:
  Crossing answer(const Candidates<float>& candidates, Question question);
  Crossing answer(const Candidates<double>& candidates, Question question);
  template <class T>
  VectorStage<T>& first_for() {
    if constexpr (sizeof(T) == sizeof(float)) {
      return float32_;
    } else {
      return float64_;
    }
  }
  // Whether exp((key - top) / temperature), rounded once, is at least the threshold.
  bool ratio_reaches(double key, double top, double temperature, double threshold);
  // A copy of the keys in [low, high], which lasts until the next call.
  template <class T>
  std::span<T> gather(const Candidates<T>& candidates, T low, T high) {
    T* const out = std::get<Scratch<T>>(gathered_).reserve(candidates.keys.size());
    return {out, kernels<T>().gather(candidates.keys, candidates.block_tops, low, high, out)};
  }
  const StageCounts& counts() const { return counts_; }

  // Finding a cut may leave a tally in either vector stage. The more precise one is used.
  void clear_tallies();
  bool has_tally_for(Crossing cut);
  void cut_tally(Crossing cut);
  template <class T>
  Attempt draw_from_tally(const Candidates<T>& row, Crossing cut, double threshold);

  // The result lasts until the next call.
  Candidates<double> widen(const Candidates<float>& candidates);
  static Candidates<double> widen(const Candidates<double>& candidates) { return candidates; }

 private:
  VectorStage<float> float32_;
  VectorStage<double> float64_;
  Scratch<double> wide_keys_;
  Scratch<double> wide_tops_;
  std::tuple<Scratch<float>, Scratch<double>> gathered_;
  StageCounts counts_;
};

}  // namespace nucert::detail
