// An even sample of a pool of keys, which says where in the ranking to look. It only guides the
// search, so no answer depends on it.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>

#include "src/kernels.h"

namespace nucert::detail {

template <class T>
struct Bracket {
  T low;
  T high;
};

// It misses the few heavy tokens, so it is used to estimate the mass *behind* a key, where weights
// are small. The pool has at least 1,024 keys.
template <class T>
class PoolSample {
 public:
  PoolSample(std::span<const T> pool, const Weighing<T>& weighing)
      : size_(pool.size() > 65536  ? kLargest
              : pool.size() > 8192 ? 4 * kBlock
                                   : kBlock),
        share_(static_cast<double>(size_) / static_cast<double>(pool.size())) {
    // Taken in scattered order, so that a sorted row still gives good pivots.
    const std::size_t stride = (pool.size() / size_ - 1) | 1;
    for (std::size_t i = 0; i < size_; ++i) keys_[i * 197 & (size_ - 1)] = pool[i * stride];
    kernels<T>().weigh(keys(), weighing, weights_.data());
  }

  // Estimates of the pool's mass. One heavy token in the sample would make the first far too large,
  // so the second leaves out the sample's few heaviest. It needs a pool of over 8,192.
  double mass() const { return at_most(kInfinity).mass / share_; }
  double trimmed_mass() const {
    std::array<T, kLargest / kBlock> tops;
    tops.fill(-kInfinity);
    kernels<T>().survey(keys(), tops.data(), nullptr);
    std::ranges::replace_if(
        tops, [](T top) { return std::isnan(top); }, -kInfinity);
    std::ranges::nth_element(tops, tops.begin() + 2, std::greater<>());
    return at_most(tops[2]).mass / share_;
  }

  // Very likely holds the key that has this much of the pool's mass behind it.
  Bracket<T> bracket(double behind, T top) const {
    const double wanted = behind * share_;
    // The estimate's variance is at most the sum of the squared weights behind the key.
    const auto slack = [](double mass, double weight) {
      return 1.5 * std::sqrt(mass * weight) + weight;
    };
    const Division lower =
        divide([&](double mass, double weight) { return mass + slack(mass, weight) < wanted; });
    if (lower.first_failing == top && lower.count_behind == 0) return {top, top};
    const T low =
        lower.last_passing == -kInfinity ? -kInfinity : std::nextafter(lower.last_passing, top);
    // Weighing the whole pool again to trim the upper end pays only if that end is large.
    if (lower.count_behind > size_ * 3 / 4) return {low, kInfinity};
    const Division upper =
        divide([&](double mass, double weight) { return mass - slack(mass, weight) < wanted; });
    // Only many ties can carry the mass past both tests at once.
    if (upper.first_failing == lower.first_failing && upper.first_failing < kInfinity)
      return {upper.first_failing, upper.first_failing};
    return {low, upper.first_failing < top ? upper.first_failing : kInfinity};
  }

 private:
  static constexpr std::size_t kLargest = 8 * kBlock;
  static constexpr T kInfinity = std::numeric_limits<T>::infinity();

  struct Division {
    T last_passing = -kInfinity;
    T first_failing = kInfinity;
    std::size_t count_behind = 0;
  };

  std::span<const T> keys() const { return {keys_.data(), size_}; }
  Portion at_most(T key) const { return kernels<T>().sample_at_most(keys(), weights_.data(), key); }

  // Bisects, with each key that is still in doubt as the next pivot.
  template <class Test>
  Division divide(const Test& passes) const {
    Division found;
    for (std::size_t i = 0; i < size_; ++i) {
      const T key = keys_[i];
      // One comparison, which is seldom true, predicts better than two.
      if (!(std::min(key - found.last_passing, found.first_failing - key) > 0)) continue;
      const Portion behind = at_most(key);
      if (passes(behind.mass, weights_[i])) {
        found.last_passing = key;
        found.count_behind = behind.count;
      } else {
        found.first_failing = key;
      }
    }
    return found;
  }

  std::size_t size_;  // A power of two.
  double share_;
  std::array<T, kLargest> keys_;
  std::array<T, kLargest + kSpare> weights_;
};

}  // namespace nucert::detail
