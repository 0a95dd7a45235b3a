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
  Search(const Candidates<T>& candidates, const Weighing<T>& weighing, double mass, double target,
         std::span<Scratch<T>> buffers)
      : pool_(candidates.keys),
        block_tops_(candidates.block_tops),
        weighing_(weighing),
        total_(mass),
        pool_mass_(mass),
        target_(target),
        ceiling_(candidates.top),
        buffers_{buffers[0].reserve(pool_.size()), buffers[1].reserve(pool_.size())} {}

  std::span<const T> pool() const { return pool_; }
  double mass_behind() const { return pool_mass_ - (target_ - before_); }
  bool done() const { return place_.has_value(); }

  // Keeps the keys above, inside or below the bracket, whichever hold the target.
  void narrow(Bracket<T> bracket) {
    if (bracket.low == ceiling_) bracket.high = ceiling_;
    const Portion above = bracket.high < ceiling_
                              ? kernel_.portion_above(pool_, bracket.high, weighing_)
                              : Portion{0, 0};
    if (take_if_above(bracket, above)) return;
    if (bracket.low == bracket.high) {
      take_from_bracket_down(bracket, above, {}, kernel_.count_equal(pool_, bracket.low));
    } else {
      const std::span<const T> inside = gather(bracket.low, bracket.high);
      take_from_bracket_down(bracket, above, inside, inside.size());
    }
  }

  // The two halves of narrow(), for a caller that has made the passes.
  bool take_if_above(Bracket<T> bracket, Portion above) {
    if (above.count == 0 || before_ + above.mass < target_) return false;
    take(gather(std::nextafter(bracket.high, kInfinity<T>), kInfinity<T>), 0, above.mass);
    return true;
  }

  // A bracket of one value needs only the count of its keys.
  void take_from_bracket_down(Bracket<T> bracket, Portion above, std::span<const T> inside,
                              std::size_t count) {
    const bool one_value = bracket.low == bracket.high;
    const double weight = one_value ? weight_of(bracket.low, weighing_) : 0;
    const double inside_mass =
        one_value ? weight * static_cast<double>(count) : kernel_.mass(inside, weighing_);
    const double passed = above.mass + inside_mass;
    if (before_ + passed < target_ && above.count + count < pool_.size()) {
      take(gather(-kInfinity<T>, std::nextafter(bracket.low, -kInfinity<T>)), passed,
           pool_mass_ - passed);
    } else if (one_value) {
      settle(bracket.low, count, before_ + above.mass, weight);
    } else {
      take(inside, above.mass, inside_mass);
    }
  }

  // If the first narrowing takes the head of the ranking, it goes here.
  void keep_head_in(Sublist<T>& head) { head_ = &head; }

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
    if (head_ != nullptr && block_tops_ != nullptr && high == kInfinity<T>) {
      head_->take(pool_, block_tops_, low, kAllTies);
      return head_->keys;
    }
    return {buffers_[0], kernel_.gather(pool_, block_tops_, low, high, buffers_[0])};
  }

  void take(std::span<const T> keys, double passed, double mass) {
    pool_ = keys;
    block_tops_ = nullptr;
    before_ += passed;
    pool_mass_ = mass;
    std::swap(buffers_[0], buffers_[1]);
  }

  void settle(T key, std::size_t ties, double above, double weight) {
    const double wanted = weight > 0 ? std::ceil((target_ - above) / weight) : 1;
    const double nth = std::clamp(wanted, 1.0, static_cast<double>(ties));
    place_ = {key,
              static_cast<std::size_t>(nth),
              nth == static_cast<double>(ties),
              above + (nth - 1) * weight,
              weight,
              total_};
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
  double total_;
  double pool_mass_;
  double target_;
  T ceiling_;  // No key is above it.
  double before_ = 0;
  std::array<T*, 2> buffers_;  // The first is free; the second may hold the pool.
  Sublist<T>* head_ = nullptr;
  std::optional<RankedPlace<T>> place_;
};

// An even sample of a pool. It misses the few heavy tokens, so it is used to estimate the mass
// *behind* a key, where weights are small.
template <class T>
class Sample {
 public:
  Sample(std::span<const T> pool, const Weighing<T>& weighing)
      : share_(static_cast<double>(kSampleSize) / static_cast<double>(pool.size())) {
    // Taken in scattered order, so that a sorted row still gives good pivots.
    const std::size_t stride = (pool.size() / kSampleSize - 1) | 1;
    for (std::size_t i = 0; i < kSampleSize; ++i) keys_[i * 197 % kSampleSize] = pool[i * stride];
    kernels<T>().weigh(keys_, weighing, weights_.data());
  }

  double pool_mass() const {
    return kernels<T>().sample_at_most(keys_, weights_.data(), kInfinity<T>).mass / share_;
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
    // Weighing the whole pool again to trim the upper end pays only if that end is large.
    if (lower.count_behind > kSampleSize * 3 / 4) return {lower.last_passing, kInfinity<T>};
    const Division upper =
        divide([&](double mass, double weight) { return mass - slack(mass, weight) < wanted; });
    return {lower.last_passing, upper.first_failing < top ? upper.first_failing : kInfinity<T>};
  }

 private:
  struct Division {
    T last_passing = -kInfinity<T>;
    T first_failing = kInfinity<T>;
    std::size_t count_behind = 0;
  };

  // Bisects, with each key that is still in doubt as the next pivot.
  template <class Test>
  Division divide(const Test& passes) const {
    Division found;
    for (std::size_t i = 0; i < kSampleSize; ++i) {
      const T key = keys_[i];
      // One comparison, which is seldom true, predicts better than two.
      if (!(std::min(key - found.last_passing, found.first_failing - key) > 0)) continue;
      const Portion behind = kernels<T>().sample_at_most(keys_, weights_.data(), key);
      if (passes(behind.mass, weights_[i])) {
        found.last_passing = key;
        found.count_behind = behind.count;
      } else {
        found.first_failing = key;
      }
    }
    return found;
  }

  double share_;
  std::array<T, kSampleSize> keys_;
  std::array<T, kSampleSize + kSpare> weights_;
};

template <class T>
RankedPlace<T> finish_by_samples(Search<T>& search, const Weighing<T>& weighing, T top) {
  while (search.pool().size() > kSampledPool && !search.done()) {
    const std::size_t size = search.pool().size();
    const Bracket<T> bracket =
        Sample<T>(search.pool(), weighing).bracket(search.mass_behind(), top);
    if (bracket.low == -kInfinity<T> && bracket.high == kInfinity<T>) break;
    search.narrow(bracket);
    if (search.pool().size() > size / 2) break;
  }
  return search.finish();
}

// 0 for a short row, where they would save nothing.
template <class T>
double mass_of_tops(const Candidates<T>& candidates, const Weighing<T>& weighing) {
  const std::size_t blocks = block_count(candidates.keys.size());
  return blocks > 8 ? kernels<T>().mass({candidates.block_tops, blocks}, weighing) : 0;
}

// A bracket, holding at least one key, that can be had before the total is known.
template <class T>
std::optional<Bracket<T>> early_bracket(const Candidates<T>& candidates,
                                        const Weighing<T>& weighing, double share,
                                        double tops_mass) {
  const bool logits = candidates.input == Input::kLogits;
  // If no few tokens hold much of the mass, a sample estimates the total as well.
  if (candidates.keys.size() <= kSampledPool || tops_mass < 32 * (logits ? 1 : candidates.top))
    return std::nullopt;
  const Sample<T> sample(candidates.keys, weighing);
  const double total = sample.pool_mass();
  if (total < 4 * tops_mass) return std::nullopt;
  const Bracket<T> bracket = sample.bracket((1 - share) * total, candidates.top);
  return bracket.high < kInfinity<T> ? std::optional(bracket) : std::nullopt;
}

}  // namespace

template <class T>
RankedPlace<T> RankSelector<T>::at_share(const Candidates<T>& candidates,
                                         const Weighing<T>& weighing, double share) {
  const double tops_mass = mass_of_tops(candidates, weighing);
  if (const auto bracket = early_bracket(candidates, weighing, share, tops_mass))
    return select_by_tally(candidates, weighing, share, bracket->low, bracket->high);
  const double total = kernels<T>().mass(candidates.keys, weighing);
  const double target = share * total;
  if (candidates.keys.size() <= kSampledPool || tops_mass >= target)
    return select(candidates, weighing, total, target, tops_mass);
  const Bracket<T> bracket =
      Sample<T>(candidates.keys, weighing).bracket(total - target, candidates.top);
  return bracket.high < kInfinity<T>
             ? select_by_tally(candidates, weighing, share, bracket.low, bracket.high)
             : select(candidates, weighing, total, target, tops_mass, bracket.low);
}

// One pass weighs the whole and what is above the bracket, and copies out what is inside it.
template <class T>
RankedPlace<T> RankSelector<T>::select_by_tally(const Candidates<T>& candidates,
                                                const Weighing<T>& weighing, double share, T low,
                                                T high) {
  const Bracket<T> bracket{std::max(low, std::numeric_limits<T>::lowest()), high};
  const std::span<const T> keys = candidates.keys;
  tally_.start(keys.size(), bracket.low, bracket.high, weighing);
  for (std::size_t start = 0; start < keys.size(); start += kRun)
    tally_.add(keys.subspan(start, std::min(kRun, keys.size() - start)));
  const Split& split = tally_.whole();
  Search<T> search(candidates, weighing, split.total(), share * split.total(), pools_);
  if (search.take_if_above(bracket, split.above))
    return finish_by_samples(search, weighing, candidates.top);
  search.take_from_bracket_down(bracket, split.above, tally_.inside(), split.inside);
  RankedPlace<T> place = finish_by_samples(search, weighing, candidates.top);
  place.shared = split.above.mass;
  return place;
}

template <class T>
RankedPlace<T> RankSelector<T>::at_mass(const Candidates<T>& candidates,
                                        const Weighing<T>& weighing, double target) {
  return select(candidates, weighing, kernels<T>().mass(candidates.keys, weighing), target, 0);
}

template <class T>
RankedPlace<T> RankSelector<T>::at_count(const Candidates<T>& candidates, std::size_t count) {
  const Weighing<T> counting{Weighing<T>::Kind::kCount};
  return select(candidates, counting, static_cast<double>(candidates.keys.size()),
                static_cast<double>(count), mass_of_tops(candidates, counting));
}

template <class T>
RankedPlace<T> RankSelector<T>::select(const Candidates<T>& candidates, const Weighing<T>& weighing,
                                       double total, double target, double tops_mass,
                                       std::optional<T> likely_low) {
  Search<T> search(candidates, weighing, total, target, pools_);
  if (candidates.keys.size() > kSampledPool) search.keep_head_in(head_);
  // Block tops are tokens too. If they alone reach the target, the place is no lower than theirs.
  if (tops_mass > 0 && tops_mass >= target) {
    const Candidates<T> tops{
        {candidates.block_tops, block_count(candidates.keys.size())}, nullptr, candidates.top};
    search.narrow(
        {Search<T>(tops, weighing, tops_mass, target, top_pools_).finish().key, kInfinity<T>});
  } else if (likely_low && *likely_low > -kInfinity<T>) {
    search.narrow({*likely_low, kInfinity<T>});
  }
  return finish_by_samples(search, weighing, candidates.top);
}

template class RankSelector<float>;
template class RankSelector<double>;

}  // namespace nucert::detail
