#include "src/rank_select.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <optional>

#include "src/pool_sample.h"
#include "src/weight_bounds.h"

namespace nucert::detail {
namespace {

// Above this length a row's first pass is planned from a large sample.
constexpr std::size_t kLongRow = 8192;
// Below this, a pass over the pool costs less than choosing good pivots from a small sample.
constexpr std::size_t kSampledPool = 1024;
// Up to this, a sort costs less than the calls that each round of a quickselect makes.
constexpr int kSortedPool = 16;
// A rough selection weighs precisely the tokens that are within this many halvings of the top.
constexpr int kHeadOctaves = 12;
// Each round of sampling halves the pool or is the last, and so does each round with a true median.
// Two more rounds come before the sampling, and a sorted pool last. summation_error counts on the
// total.
constexpr int kMostHalvings = std::bit_width(kMaxVocabulary);
constexpr int kMostGuessedPivots = (kMostPartialSums - kSortedPool) / 2 - 2 * kMostHalvings - 2;
static_assert(kMostGuessedPivots > 100, "pivots that keep 85% a round should need no median");

template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();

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
    if (-kInfinity<T> < bracket.low && bracket.low < bracket.high && bracket.high < ceiling_ &&
        weighing_.kind != Weighing<T>::Kind::kCount) {
      narrow_in_one_pass(bracket);
      return;
    }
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
      if (pool_.size() <= kSortedPool) {
        settle_by_sorting();
        break;
      }
      const T pivot = round < kMostGuessedPivots ? median_of_three() : median();
      narrow({pivot, pivot});
    }
    place_->head = taken_head_;
    return *place_;
  }

 private:
  void narrow_in_one_pass(Bracket<T> bracket) {
    Split split{};
    for (std::size_t start = 0; start < pool_.size(); start += kRun) {
      split += kernel_.split(pool_.subspan(start, std::min(kRun, pool_.size() - start)),
                             bracket.low, bracket.high, weighing_, buffers_[0] + split.inside);
    }
    if (!take_if_above(bracket, split.above))
      take_from_bracket_down(bracket, split.above, {buffers_[0], split.inside}, split.inside);
  }

  void settle_by_sorting() {
    std::array<T, kSortedPool> memory;
    std::ranges::copy(pool_, memory.begin());
    const std::span<T> keys = without_nan<T>({memory.data(), pool_.size()});
    // A place that weighs nothing fails verification.
    if (keys.empty()) return settle(ceiling_, 1, before_, 0);
    std::ranges::sort(keys, std::greater<>());
    std::array<T, kSortedPool + kSpare> weights;
    kernel_.weigh(keys, weighing_, weights.data());
    for (std::size_t first = 0, end = 0; !place_; first = end) {
      while (end < keys.size() && keys[end] == keys[first]) ++end;
      const double through = before_ + double{weights[first]} * static_cast<double>(end - first);
      if (through >= target_ || end == keys.size())
        settle(keys[first], end - first, before_, weights[first]);
      before_ = through;
    }
  }

  std::span<const T> gather(T low, T high) {
    if (head_ != nullptr && block_tops_ != nullptr && high == kInfinity<T>) {
      head_->take(pool_, block_tops_, low, kAllTies);
      taken_head_ = head_;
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
    const double nth = wanted > 1 ? std::min(wanted, static_cast<double>(ties)) : 1;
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
    T* const copy = buffers_[0];  // Earlier rounds have left no NaN in the pool.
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
  const Sublist<T>* taken_head_ = nullptr;
  std::optional<RankedPlace<T>> place_;
};

template <class T>
RankedPlace<T> finish_by_samples(Search<T>& search, const Weighing<T>& weighing, T top) {
  while (search.pool().size() > kSampledPool && !search.done()) {
    const std::size_t size = search.pool().size();
    const Bracket<T> bracket =
        PoolSample<T>(search.pool(), weighing).bracket(search.mass_behind(), top);
    if (bracket.low == -kInfinity<T> && bracket.high == kInfinity<T>) break;
    search.narrow(bracket);
    if (search.pool().size() > size / 2) break;
  }
  return search.finish();
}

template <class T>
double mass_of_tops(const Candidates<T>& candidates, const Weighing<T>& weighing) {
  return kernels<T>().mass({candidates.block_tops, block_count(candidates.keys.size())}, weighing);
}

// A key that at least `count` tokens reach, and seldom many more: the maximum of any group of
// tokens is a token. Few groups make a quick search, and too few would often share a leader.
template <class T>
T key_reached_by(std::size_t count, const Candidates<T>& candidates, std::span<Scratch<T>> pools) {
  constexpr std::size_t kGroups = 128;
  std::span<const T> tops(candidates.block_tops, block_count(candidates.keys.size()));
  std::array<T, kGroups> folded;
  if (2 * count <= kGroups && 2 * kGroups <= tops.size()) {
    // The last groups are left out, which only lowers the key.
    std::copy_n(tops.begin(), kGroups, folded.begin());
    for (std::size_t start = kGroups; start + kGroups <= tops.size(); start += kGroups) {
      for (std::size_t i = 0; i < kGroups; ++i) folded[i] = std::max(folded[i], tops[start + i]);
    }
    tops = folded;
  }
  return Search<T>({tops, nullptr, candidates.top}, {Weighing<T>::Kind::kCount},
                   static_cast<double>(tops.size()), static_cast<double>(count), pools)
      .finish()
      .key;
}

}  // namespace

template <class T>
RankedPlace<T> RankSelector<T>::at_share(const Candidates<T>& candidates,
                                         const Weighing<T>& weighing, double share) {
  if (candidates.keys.size() <= kLongRow) {
    const double total = kernels<T>().mass(candidates.keys, weighing);
    return select(candidates, weighing, total, share * total);
  }
  // The tops of blocks have the few heavy tokens, and the sample has the many light ones.
  const PoolSample<T> sample(candidates.keys, weighing);
  const double tops_mass = mass_of_tops(candidates, weighing);
  const double light_mass = sample.trimmed_mass();
  const double likely_total = light_mass > 4 * tops_mass ? sample.mass() : light_mass + tops_mass;
  const Bracket<T> bracket = sample.bracket((1 - share) * likely_total, candidates.top);
  if (bracket.high < kInfinity<T>)
    return select_by_tally(candidates, weighing, share, bracket.low, bracket.high);

  const T edge = std::max(bracket.low, std::numeric_limits<T>::lowest());
  const double total = head_.take_weighing_all(candidates.keys, edge, weighing);
  if (auto place = select_in_head(candidates.top, weighing, kernels<T>().mass(head_.keys, weighing),
                                  share * total)) {
    place->total = total;
    return *place;
  }
  return select(candidates, weighing, total, share * total);
}

template <class T>
std::optional<RankedPlace<T>> RankSelector<T>::select_in_head(T top, const Weighing<T>& weighing,
                                                              double head_mass, double target) {
  if (target > head_mass) return std::nullopt;
  Search<T> search({head_.keys, nullptr, top}, weighing, head_mass, target, pools_);
  RankedPlace<T> place = finish_by_samples(search, weighing, top);
  place.head = &head_;
  return place;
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
  const bool is_above = search.take_if_above(bracket, split.above);
  if (!is_above) search.take_from_bracket_down(bracket, split.above, tally_.inside(), split.inside);
  RankedPlace<T> place = finish_by_samples(search, weighing, candidates.top);
  if (!is_above) place.shared = split.above.mass;
  place.tally = &tally_;
  return place;
}

template <class T>
std::optional<RankedPlace<T>> RankSelector<T>::at_share_roughly(const Candidates<T>& candidates,
                                                                const Weighing<T>& weighing,
                                                                double share) {
  if (weighing.kind != Weighing<T>::Kind::kExponential || candidates.keys.size() <= kLongRow)
    return std::nullopt;
  const T edge =
      std::max(candidates.top - kHeadOctaves / weighing.scale, std::numeric_limits<T>::lowest());
  // The tops of blocks tell whether this is likely to be sure. The tail weighs a few times what its
  // tops do, and 3% of that should be well under the weight of the token at the cut.
  const Portion heavy = kernels<T>().portion_above(
      {candidates.block_tops, block_count(candidates.keys.size())}, edge, weighing);
  if (2 * heavy.count > block_count(candidates.keys.size())) return std::nullopt;
  const double light = mass_of_tops(candidates, weighing) - heavy.mass;
  if (light * static_cast<double>(heavy.count) >= 4 * (1 - share) * heavy.mass) return std::nullopt;

  head_.take(candidates.keys, candidates.block_tops, edge, kAllTies);
  const double head_mass = kernels<T>().mass(head_.keys, weighing);
  // Never 0, so that the faint blocks that it skips are allowed for.
  const double rough =
      std::max(kernels<T>().rough_mass_below(candidates.keys, candidates.block_tops, edge, weighing,
                                             -kFaintOctaves),
               kFaintWeight);
  auto place = select_in_head(candidates.top, weighing, head_mass, share * (head_mass + rough));
  if (place) {
    place->total += rough;
    place->rough = rough;
  }
  return place;
}

template <class T>
RankedPlace<T> RankSelector<T>::at_mass(const Candidates<T>& candidates,
                                        const Weighing<T>& weighing, double target) {
  return select(candidates, weighing, kernels<T>().mass(candidates.keys, weighing), target);
}

template <class T>
RankedPlace<T> RankSelector<T>::at_count(const Candidates<T>& candidates, std::size_t count) {
  const Weighing<T> counting{Weighing<T>::Kind::kCount};
  const std::size_t size = candidates.keys.size();
  Search<T> search(candidates, counting, static_cast<double>(size), static_cast<double>(count),
                   pools_);
  if (size > kLongRow) search.keep_head_in(head_);
  if (size > kSampledPool && count <= block_count(size))
    search.narrow({key_reached_by<T>(count, candidates, top_pools_), kInfinity<T>});
  return finish_by_samples(search, counting, candidates.top);
}

template <class T>
RankedPlace<T> RankSelector<T>::select(const Candidates<T>& candidates, const Weighing<T>& weighing,
                                       double total, double target) {
  Search<T> search(candidates, weighing, total, target, pools_);
  return finish_by_samples(search, weighing, candidates.top);
}

template class RankSelector<float>;
template class RankSelector<double>;

}  // namespace nucert::detail
