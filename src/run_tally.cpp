#include "src/run_tally.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "src/float_environment.h"

namespace nucert::detail {

template <class T>
void RunTally<T>::start(std::size_t tokens, T low, T high, const Weighing<T>& weighing) {
  low_ = low;
  high_ = high;
  weighing_ = weighing;
  whole_ = {};
  runs_ = {run_memory_.reserve(run_count(tokens)), 0};
  inside_ = low == high ? nullptr : inside_memory_.reserve(tokens);
}

template <class T>
void RunTally<T>::add(std::span<const T> run) {
  const Split part = kernels<T>().split(run, low_, high_, weighing_,
                                        inside_ == nullptr ? nullptr : inside_ + whole_.inside);
  runs_ = {runs_.data(), runs_.size() + 1};
  runs_.back() = {part.above.mass, part.inside, 0};
  whole_ += part;
}

template <class T>
void RunTally<T>::cut(T edge, std::size_t ties) {
  const Kernels<T>& kernel = kernels<T>();
  const double tie_weight = weight_of(edge, weighing_);
  edge_ = edge;
  kept_masses_ = {mass_memory_.reserve(runs_.size()), runs_.size()};
  std::size_t start = 0;
  for (std::size_t index = 0; index < runs_.size(); ++index) {
    Run& run = runs_[index];
    double mass = run.mass_above;
    std::size_t equal = run.inside;
    if (low_ != high_) {
      const std::span<const T> keys = inside().subspan(start, run.inside);
      start += run.inside;
      mass += kernel.portion_above(keys, edge, weighing_).mass;
      equal = ties > 0 ? kernel.count_equal(keys, edge) : 0;
    }
    run.kept_ties = std::min(equal, ties);
    ties -= run.kept_ties;
    kept_masses_[index] = mass + tie_weight * static_cast<double>(run.kept_ties);
  }
}

template <class T>
const Sublist<T>& RunTally<T>::kept_of_run(std::size_t run, std::span<const T> keys) {
  const std::size_t ties = runs_[run].kept_ties;
  const T edge = ties > 0 ? edge_ : std::nextafter(edge_, std::numeric_limits<T>::infinity());
  one_run_.memory.reserve(kRun);  // So that a short last run does not leave it to grow later.
  std::array<T, kRun / kBlock> block_tops;
  kernels<T>().survey(keys, block_tops.data(), nullptr);
  one_run_.take(keys, block_tops.data(), edge, ties > 0 ? ties : kAllTies);
  return one_run_;
}

template class RunTally<float>;
template class RunTally<double>;

}  // namespace nucert::detail
