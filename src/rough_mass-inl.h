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
  const auto origin = hn::Set(tag, weighing.origin);
  const auto scale = hn::Set(tag, weighing.scale);
  const auto least = hn::Set(tag, kOffset + Weighing<T>::kLeastExponent);
  const auto offset = hn::Set(tag, kOffset - weighing.octaves);
  // Near 0, the origin goes into the offset, which saves one operation in five.
  const double origin_exponent = double{weighing.origin} * weighing.scale;
  const bool is_near_zero = std::abs(origin_exponent) <= kWidestRoughOrigin;
  const auto offset_from_zero =
      hn::Sub(offset, hn::Set(tag, static_cast<T>(is_near_zero ? origin_exponent : 0)));
  const auto line = [&](Vector<T> fixed) NUCERT_LAMBDA {
    return hn::BitCast(tag, hn::ShiftLeft<kShift>(hn::BitCast(bits, hn::Max(fixed, least))));
  };
  const auto weigh_any = [&](const T* at) NUCERT_LAMBDA {
    const auto vector = hn::LoadU(tag, at);
    return hn::IfThenElseZero(hn::Lt(vector, hn::Set(tag, bound)),
                              line(hn::MulAdd(hn::Sub(vector, origin), scale, offset)));
  };
  const auto weigh_quickly = [&](const T* at) NUCERT_LAMBDA {
    return line(hn::MulAdd(hn::LoadU(tag, at), scale, offset_from_zero));
  };
  double sum = 0;
  auto even = hn::Zero(tag);
  auto odd = hn::Zero(tag);
  const std::size_t lanes = hn::Lanes(tag);
  const auto add_group = [&](const T* at, const auto& weigh) NUCERT_LAMBDA {
    even = hn::Add(even, hn::Add(weigh(at + 3 * lanes), weigh(at + 2 * lanes)));
    odd = hn::Add(odd, hn::Add(weigh(at + lanes), weigh(at)));
  };
  // Rounded down, so that no block is skipped wrongly.
  const double faint_key =
      weighing.origin + (double{least_exponent} + weighing.octaves) / weighing.scale;
  const T faint = std::nextafter(
      static_cast<T>(std::max<double>(faint_key, std::numeric_limits<T>::lowest())), -kInfinity<T>);
  const T least_unusual = is_near_zero ? bound : -kInfinity<T>;
  const std::size_t whole_blocks = keys.size() / kBlock;
  // Each adds kBlock / 4 / lanes to the depth of a sum, which must stay under 256.
  const std::size_t blocks_in_sum = 7 * lanes;
  // Backwards, since the end of the row is what the survey left in the cache.
  for (std::size_t block = block_count(keys.size()); block > 0;) {
    for (const std::size_t last = block - std::min(block, blocks_in_sum); block > last;) {
      const T block_top = block_tops[--block];
      if (block_top <= faint) continue;
      if (block_top >= least_unusual || block == whole_blocks) [[unlikely]] {
        for_each_group<4>(slice(keys, block * kBlock, kBlock), -kInfinity<T>,
                          [&](const T* at, std::size_t)
                              NUCERT_LAMBDA { add_group(at, weigh_any); });
        continue;
      }
      NUCERT_UNROLL(4)
      for (std::size_t end = kBlock; end > 0; end -= 4 * lanes)
        add_group(keys.data() + block * kBlock + end - 4 * lanes, weigh_quickly);
    }
    sum += hn::GetLane(hn::SumOfLanes(tag, hn::Add(even, odd)));
    even = odd = hn::Zero(tag);
  }
  return sum / kRoughExcess;
}

}  // namespace nucert::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
