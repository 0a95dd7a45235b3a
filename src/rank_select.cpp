#include "src/rank_select.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <optional>

namespace nucert::detail {
namespace {

constexpr std::size_t kSampleSize = 512;
// Below this, a pass over the pool costs less than choosing good pivots from a sample.
constexpr std::size_t kSampledPool = 8192;
// Even pivots that keep 90% a round finish within this; summation_error counts on it.
constexpr int kMostRounds = 160;

template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();

template <class T>
struct Bracket {
  T low;
  T high;
};

// Narrows a pool of keys, which always holds the place sought, until one value is left.
template <class T>
class Search {
 public:
  Search(std::span<const T> keys, const T* block_tops, const Weighing<T>& weighing, double mass,
         double target, std::span<Scratch<T>> buffers)
      : pool_(keys), block_tops_(block_tops), weighing_(weighing), pool_mass_(mass), target_(target),
        buffers_{buffers[0].reserve(keys.size()), buffers[1].reserve(keys.size())} {}

  std::span<const T> pool() const { return pool_; }
  double pool_mass() const { return pool_mass_; }
  double missing() const { return target_ - before_; }
  bool done() const { return place_.has_value(); }

  // Keeps the keys above, inside or below the bracket, whichever hold the target.
  void narrow(Bracket<T> bracket) {
    Portion above{0, 0};
    if (bracket.high < kInfinity<T>) above = kernel_.portion_above(pool_, bracket.high, weighing_);
    if (above.count > 0 && before_ + above.mass >= target_) {
      take(gather(std::nextafter(bracket.high, kInfinity<T>), kInfinity<T>), 0, above.mass);
      return;
    }
    const std::span<const T> inside = gather(bracket.low, bracket.high);
    const bool one_value = bracket.low == bracket.high;
    const double weight = one_value ? weight_of(bracket.low) : 0;
    const double inside_mass =
        one_value ? weight * static_cast<double>(inside.size()) : kernel_.mass(inside, weighing_);
    const double passed = above.mass + inside_mass;
    if (before_ + passed < target_ && above.count + inside.size() < pool_.size()) {
      take(gather(-kInfinity<T>, std::nextafter(bracket.low, -kInfinity<T>)), passed, pool_mass_ - passed);
    } else if (one_value) {
      settle(bracket.low, inside.size(), before_ + above.mass, weight);
    } else {
      take(inside, above.mass, inside_mass);
    }
  }

  // Quickselect. If the pivots keep failing, the true median takes over.
  RankedPlace<T> finish() {
    for (int round = 0; !place_; ++round) {
      const T pivot = round < kMostRounds - 25 ? median_of_three() : median();
      narrow({pivot, pivot});
    }
    return *place_;
  }

 private:
  std::span<const T> gather(T low, T high) {
    return {buffers_[0], kernel_.gather(pool_, block_tops_, low, high, buffers_[0])};
  }

  void take(std::span<const T> keys, double passed, double mass) {
    pool_ = keys;
    block_tops_ = nullptr;
    before_ += passed;
    pool_mass_ = mass;
    std::swap(buffers_[0], buffers_[1]);
  }

  double weight_of(T key) const {
    std::array<T, kSpare> weights;
    kernel_.weigh({&key, 1}, weighing_, weights.data());
    return weights[0];
  }

  void settle(T key, std::size_t ties, double above, double weight) {
    const double wanted = weight > 0 ? std::ceil((target_ - above) / weight) : 1;
    const double nth = std::clamp(wanted, 1.0, static_cast<double>(ties));
    place_ = {key, static_cast<std::size_t>(nth), above + (nth - 1) * weight, weight};
  }

  T median_of_three() const {
    const T first = pool_[pool_.size() / 4];
    const T second = pool_[pool_.size() / 2];
    const T third = pool_[pool_.size() * 3 / 4];
    return std::clamp(third, std::min(first, second), std::max(first, second));
  }

  T median() {
    T* const copy = buffers_[0];
    std::copy(pool_.begin(), pool_.end(), copy);
    std::nth_element(copy, copy + pool_.size() / 2, copy + pool_.size());
    return copy[pool_.size() / 2];
  }

  const Kernels<T>& kernel_ = kernels<T>();
  std::span<const T> pool_;
  const T* block_tops_;
  Weighing<T> weighing_;
  double pool_mass_;
  double target_;
  double before_ = 0;
  std::array<T*, 2> buffers_;  // The first is free; the second may hold the pool.
  std::optional<RankedPlace<T>> place_;
};

// A bracket that very likely holds the place, from an even sample of the pool. The sample misses
// the few heavy tokens, so it estimates the mass *behind* the place, where weights are small.
template <class T>
Bracket<T> bracket_from_sample(const Search<T>& search, const Weighing<T>& weighing,
                               std::span<Scratch<T>> buffers) {
  const std::size_t stride = (search.pool().size() / kSampleSize - 1) | 1;
  T* const keys = buffers[2].reserve(kSampleSize);
  for (std::size_t i = 0; i < kSampleSize; ++i) keys[i] = search.pool()[i * stride];
  const std::span<const T> sample(keys, kSampleSize);
  const double mass = kernels<T>().mass(sample, weighing);
  const auto place_at = [&](double target) {
    return Search<T>(sample, nullptr, weighing, mass, target, buffers).finish();
  };
  const double share = static_cast<double>(kSampleSize) / static_cast<double>(search.pool().size());
  const double behind = std::clamp((search.pool_mass() - search.missing()) * share, 0.0, mass);
  const double target = mass - behind;
  // The estimate's variance is at most the sum of the squared weights behind the place.
  const double weight = place_at(target).weight;
  const double slack = 2 * std::sqrt(behind * weight) + 2 * weight;
  return {target + slack < mass ? place_at(target + slack).key : -kInfinity<T>,
          target - slack > 0 ? place_at(target - slack).key : kInfinity<T>};
}

}  // namespace

template <class T>
RankedPlace<T> RankSelector<T>::select(const Candidates<T>& candidates, const Weighing<T>& weighing,
                                       double total, double target) {
  Search<T> search(candidates.keys, candidates.block_tops, weighing, total, target, pools_);
  if (candidates.keys.size() > 8 * kBlock) {
    // Block tops are tokens too. If they alone reach the target, the place is no lower than theirs.
    const std::span<const T> tops(candidates.block_tops, block_count(candidates.keys.size()));
    const double tops_mass = kernels<T>().mass(tops, weighing);
    if (tops_mass >= target) {
      const T low = Search<T>(tops, nullptr, weighing, tops_mass, target, sample_pools_).finish().key;
      search.narrow({low, kInfinity<T>});
    }
  }
  for (int round = 0; round < 4 && !search.done() && search.pool().size() > kSampledPool; ++round) {
    search.narrow(bracket_from_sample<T>(search, weighing, sample_pools_));
  }
  return search.finish();
}

template class RankSelector<float>;
template class RankSelector<double>;

}  // namespace nucert::detail
