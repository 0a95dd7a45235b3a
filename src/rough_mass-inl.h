// The mass of a tail, with a line in place of the exponential.
#if defined(NUCERT_ROUGH_MASS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NUCERT_ROUGH_MASS_INL_H
#undef NUCERT_ROUGH_MASS_INL_H
#else
#define NUCERT_ROUGH_MASS_INL_H
#endif

#include <algorithm>
#include <cmath>
#include <limits>

#include <hwy/highway.h>

#include "src/loops-inl.h"
#include "src/weight_bounds.h"

HWY_BEFORE_NAMESPACE();
namespace nucert::detail::HWY_NAMESPACE {

// Adding the exponent to a power of two leaves it in fixed point in the mantissa. Shifted up into
// the exponent's place, n + f then reads as 2^n (1 + f).
template <class T>
double rough_mass_below(std::span<const T> keys, const T* block_tops, T bound,
                        const Weighing<T>& weighing, T least_exponent) {
  const Tag<T> tag;
  const hn::RebindToUnsigned<Tag<T>> bits;
  constexpr int kShift = 8 * sizeof(T) - (std::numeric_limits<T>::digits - 1);
  constexpr T kOffset = (1 << kShift) + std::numeric_limits<T>::max_exponent - 1;
  const auto top = hn::Set(tag, weighing.top);
  const auto scale = hn::Set(tag, weighing.scale);
  const auto least = hn::Set(tag, kOffset + Weighing<T>::kLeastExponent);
  double sum = 0;
  auto even = hn::Zero(tag);
  auto odd = hn::Zero(tag);
  const auto add_block = [&](std::span<const T> block, bool may_reach_bound) NUCERT_LAMBDA {
    const auto weigh = [&](const T* at) NUCERT_LAMBDA {
      const auto vector = hn::LoadU(tag, at);
      const auto fixed =
          hn::Max(hn::MulAdd(hn::Sub(vector, top), scale, hn::Set(tag, kOffset)), least);
      const auto weights = hn::BitCast(tag, hn::ShiftLeft<kShift>(hn::BitCast(bits, fixed)));
      return may_reach_bound ? hn::IfThenElseZero(hn::Lt(vector, hn::Set(tag, bound)), weights)
                             : weights;
    };
    const std::size_t lanes = hn::Lanes(tag);
    for_each_group<4>(block, -kInfinity<T>, [&](const T* at, std::size_t) NUCERT_LAMBDA {
      even = hn::Add(even, hn::Add(weigh(at), weigh(at + lanes)));
      odd = hn::Add(odd, hn::Add(weigh(at + 2 * lanes), weigh(at + 3 * lanes)));
    });
  };
  constexpr std::size_t kBlocksInSum =
      7;  // So that a sum's depth is under 256, even with one lane.
  const std::size_t blocks = block_count(keys.size());
  for (std::size_t first = 0; first < blocks; first += kBlocksInSum) {
    for (std::size_t block = first; block < std::min(first + kBlocksInSum, blocks); ++block) {
      const std::span<const T> part = slice(keys, block * kBlock, kBlock);
      if (block_tops[block] >= bound || part.size() < kBlock) {
        add_block(part, true);
      } else if ((block_tops[block] - weighing.top) * weighing.scale > least_exponent) {
        add_block(part.first(kBlock), false);
      }
    }
    sum += hn::GetLane(hn::SumOfLanes(tag, hn::Add(even, odd)));
    even = odd = hn::Zero(tag);
  }
  return sum / kRoughExcess;
}

}  // namespace nucert::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
