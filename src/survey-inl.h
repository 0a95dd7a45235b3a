// The first pass over a row, which finds each block's largest key.
#if defined(NUCERT_SURVEY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NUCERT_SURVEY_INL_H
#undef NUCERT_SURVEY_INL_H
#else
#define NUCERT_SURVEY_INL_H
#endif

#include <algorithm>
#include <array>

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "src/loops-inl.h"
#include "src/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nucert::detail::HWY_NAMESPACE {

template <class T>
HWY_INLINE T highest_lane(Vector<T> vector) {
#if HWY_TARGET == HWY_EMU128
  // This target's MaxOfLanes gives the lowest finite number when every lane is -infinity.
  if (hn::AllTrue(Tag<T>(), hn::Eq(vector, hn::Set(Tag<T>(), -kInfinity<T>)))) return -kInfinity<T>;
#endif
  return hn::GetLane(hn::MaxOfLanes(Tag<T>(), vector));
}

// `load` reads a vector of keys, and `mask` is what it reads as -infinity.
template <bool kCopy, auto load, class Key, class T>
HWY_INLINE Survey<T> survey_with(std::span<const Key> keys, Key mask, T* block_tops, T* copy) {
  const Tag<T> tag;
  const std::size_t lanes = hn::Lanes(tag);
  auto top = hn::Set(tag, -kInfinity<T>);
  // Max may drop a NaN, but a sum keeps it. (It also makes one from opposite infinities.)
  auto sum = hn::Zero(tag);
  const auto survey_block = [&](const Key* at, std::size_t start) NUCERT_LAMBDA {
    auto block_top = hn::Set(tag, -kInfinity<T>);
    auto block_sum = hn::Zero(tag);
    NUCERT_UNROLL(8)
    for (std::size_t offset = 0; offset < kBlock; offset += 2 * lanes) {
      const auto left = load(at + offset);
      const auto right = load(at + offset + lanes);
      if constexpr (kCopy) {
        hn::StoreU(left, tag, copy + start + offset);
        hn::StoreU(right, tag, copy + start + offset + lanes);
      }
      block_top = offset == 0 ? hn::Max(left, right) : hn::Max(block_top, hn::Max(left, right));
      block_sum = offset == 0 ? hn::Add(left, right) : hn::Add(block_sum, hn::Add(left, right));
    }
    top = hn::Max(top, block_top);
    sum = hn::Add(sum, block_sum);
    *block_tops++ = highest_lane<T>(block_top);
  };
  // This is the pass that brings the row from memory, and a CPU's own prefetcher stops at each
  // page.
  constexpr std::size_t kAhead = 4096 / sizeof(Key);
  std::size_t start = 0;
  for (; start + kBlock <= keys.size(); start += kBlock) {
    const Key* const ahead = keys.data() + std::min(start + kAhead, keys.size() - kBlock);
    NUCERT_UNROLL(16)
    for (std::size_t line = 0; line < kBlock; line += 64 / sizeof(Key)) hwy::Prefetch(ahead + line);
    survey_block(keys.data() + start, start);
  }
  if (start < keys.size()) {
    std::array<Key, kBlock> last;
    last.fill(mask);
    std::copy(keys.data() + start, keys.data() + keys.size(), last.data());
    survey_block(last.data(), start);
  }
  return {highest_lane<T>(top), !hn::AllFalse(tag, hn::IsNaN(sum))};
}

template <class T>
HWY_INLINE Vector<T> load_keys(const T* at) {
  return hn::LoadU(Tag<T>(), at);
}

template <class T>
Survey<T> survey(std::span<const T> keys, T* block_tops, T* copy) {
  return copy == nullptr ? survey_with<false, load_keys<T>>(keys, -kInfinity<T>, block_tops, copy)
                         : survey_with<true, load_keys<T>>(keys, -kInfinity<T>, block_tops, copy);
}

inline Survey<float> survey_bfloat16(std::span<const std::uint16_t> bits, float* tops,
                                     float* copy) {
  return survey_with<true, load_bfloat16>(bits, std::uint16_t{0xFF80}, tops, copy);
}

inline Survey<float> survey_float16(std::span<const std::uint16_t> bits, float* tops, float* copy) {
  return survey_with<true, load_float16>(bits, std::uint16_t{0xFC00}, tops, copy);
}

}  // namespace nucert::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
