#include "src/run_tally.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "src/float_environment.h"

namespace nucert::detail {
namespace {

template <class T>
std::span<const T> run_of(std::span<const T> keys, std::size_t run) {
  return keys.subspan(run * kRun, std::min(kRun, keys.size() - run * kRun));
}

}  // namespace

template <class T>
Split RunTally<T>::take(std::span<const T> keys, T low, T high, const Weighing<T>& weighing) {
  low_ = low;
  high_ = high;
  weighing_ = weighing;
  runs_ = {run_memory_.reserve(run_count(keys.size())), run_count(keys.size())};
  T* const out = low == high ? nullptr : inside_memory_.reserve(keys.size());
  const auto split = kernels<T>().split;
  Split whole{};
  for (std::size_t run = 0; run < runs_.size(); ++run) {
    const Split part =
        split(run_of(keys, run), low, high, weighing, out == nullptr ? out : out + whole.inside);
    runs_[run] = {part.above.mass, part.inside, 0};
    whole += part;
  }
  inside_ = {out, out == nullptr ? 0 : whole.inside};
  return whole;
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
      const std::span<const T> keys = inside_.subspan(start, run.inside);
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
const Sublist<T>& RunTally<T>::kept_of_run(const Candidates<T>& row, std::size_t run) {
  const std::size_t ties = runs_[run].kept_ties;
  const T edge = ties > 0 ? edge_ : std::nextafter(edge_, std::numeric_limits<T>::infinity());
  one_run_.memory.reserve(kRun);  // So that a short last run does not leave it to grow later.
  one_run_.take(run_of(row.keys, run), row.block_tops + run * (kRun / kBlock), edge,
                ties > 0 ? ties : kAllTies);
  return one_run_;
}

template class RunTally<float>;
template class RunTally<double>;

}  // namespace nucert::detail
