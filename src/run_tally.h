// What one pass over a row learnt about each run of it, either side of a bracket.
//
// If the edge of the nucleus then falls inside the bracket, each run's kept mass follows from this
// alone. So a draw in ID order need only copy out the one run that it lands in.
#pragma once

#include <span>

#include "src/candidates.h"
#include "src/kept_set.h"

namespace nucert::detail {

template <class T>
class RunTally {
 public:
  // The pass: start, then add each run in turn. low is finite.
  void start(std::size_t tokens, T low, T high, const Weighing<T>& weighing);
  void add(std::span<const T> run);
  const Weighing<T>& weighing() const { return weighing_; }
  const Split& whole() const { return whole_; }
  // The keys in [low, high]; or none, if that is one value.
  std::span<const T> inside() const { return {inside_, inside_ == nullptr ? 0 : whole_.inside}; }

  bool covers(double edge) const { return low_ <= edge && edge <= high_; }

  // Keeps what is above an edge that it covers, and the first `ties` (from 1) that equal it.
  void cut(T edge, std::size_t ties);
  // After cut().
  std::span<const double> kept_masses() const { return kept_masses_; }
  const Sublist<T>& kept_of_run(std::size_t run, std::span<const T> keys);

 private:
  struct Run {
    double mass_above;
    std::size_t inside;
    std::size_t kept_ties;
  };

  T low_ = 0;
  T high_ = 0;
  T edge_ = 0;
  Weighing<T> weighing_;
  std::span<Run> runs_;
  Split whole_{};
  T* inside_ = nullptr;
  std::span<double> kept_masses_;
  Scratch<Run> run_memory_;
  Scratch<T> inside_memory_;
  Scratch<double> mass_memory_;
  Sublist<T> one_run_;
};

}  // namespace nucert::detail
