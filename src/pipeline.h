// One row's way through the contract: validate, top-k, cut the nucleus, then draw from it.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "src/candidates.h"
#include "src/kept_set.h"
#include "src/validate.h"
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
  StageCounts counts_;
};

template <class T>
class Pipeline {
 public:
  explicit Pipeline(Stages& stages) : stages_(stages) {}

  // Finds the nucleus. The keys must outlive the calls that follow.
  void select(std::span<const T> keys, const Settings& settings, Index step);
  // The order is that of the settings.
  Token draw(double draw, Scan order);
  std::span<const Token> nucleus();

  // Positions are within the nucleus.
  std::size_t draw_position(double draw, Scan order);
  Token id_at(std::size_t position) const;
  double log_probability(std::size_t position);

 private:
  bool survey(std::span<const T> keys);
  template <class Find>
  void keep_through(const Find& find_last, bool will_rank);
  void copy_through(Crossing last, bool will_rank);
  void finish_cut();

  Stages& stages_;
  Candidates<T> candidates_;
  Scratch<T> block_tops_;
  // Top-k and the cut each narrow the candidates, perhaps by way of the head of the ranking.
  std::array<Sublist<T>, 4> kept_;
  std::size_t narrowings_ = 0;
  // A wide nucleus is not copied out until something needs more than the tally can give.
  std::optional<Crossing> pending_cut_;
  bool tally_is_cut_ = false;
  std::size_t row_length_ = 0;
  Scratch<Token> ids_;
};

}  // namespace nucert::detail
