// The loops that all kernels share. kernels.cpp includes each -inl.h once for each vector target.
#if defined(NUCERT_LOOPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NUCERT_LOOPS_INL_H
#undef NUCERT_LOOPS_INL_H
#else
#define NUCERT_LOOPS_INL_H
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include <hwy/highway.h>

#include "src/kernels.h"

#if HWY_IS_ASAN
// Under the sanitizers, Clang takes many minutes to optimise kernels that are inlined and unrolled.
#define NUCERT_LAMBDA HWY_ATTR
#define NUCERT_UNROLL(times)
#else
// Without this GCC makes a call for each group of vectors, and loads every constant again.
#define NUCERT_LAMBDA HWY_ATTR __attribute__((always_inline))
#define NUCERT_UNROLL(times) HWY_PRAGMA(GCC unroll times)
#endif

HWY_BEFORE_NAMESPACE();
namespace nucert::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
constexpr std::size_t kMostLanes = 64 / sizeof(T);
template <class T>
using Tag = hn::CappedTag<T, kMostLanes<T>>;
template <class T>
using Vector = hn::Vec<Tag<T>>;
// No comparison selects NaN, so it pads a short final vector. Maxima and sums pad with -infinity.
template <class T>
constexpr T kNan = std::numeric_limits<T>::quiet_NaN();
template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();

// Calls visit(pointer, offset) on each group of kVectors whole vectors, padding the last.
template <std::size_t kVectors, class T, class Visit>
HWY_INLINE void for_each_group(std::span<const T> keys, T padding, const Visit& visit) {
  const std::size_t step = kVectors * hn::Lanes(Tag<T>());
  std::size_t offset = 0;
  for (; offset + step <= keys.size(); offset += step) visit(keys.data() + offset, offset);
  if (offset == keys.size()) return;
  std::array<T, kVectors * kMostLanes<T>> last;
  last.fill(padding);
  std::copy(keys.data() + offset, keys.data() + keys.size(), last.data());
  visit(last.data(), offset);
}

template <class T>
HWY_INLINE std::span<const T> slice(std::span<const T> keys, std::size_t start, std::size_t most) {
  return keys.subspan(start, std::min(most, keys.size() - start));
}

// A mask of up to 16 lanes as bits, lane 0 lowest.
template <class T, class Mask>
HWY_INLINE std::uint32_t bits_of(Mask mask) {
  std::array<std::uint8_t, 8> bytes{};
  hn::StoreMaskBits(Tag<T>(), mask, bytes.data());
  return bytes[0] | static_cast<std::uint32_t>(bytes[1]) << 8;
}

// The blocks from `first` on whose top is at least low, as bits: one branch for 32 blocks.
template <class T>
HWY_INLINE std::uint32_t blocks_reaching(std::span<const T> block_tops, std::size_t first, T low) {
  const Tag<T> tag;
  std::uint32_t blocks = 0;
  for_each_group<1>(slice(block_tops, first, 32), kNan<T>,
                    [&](const T* at, std::size_t offset) NUCERT_LAMBDA {
                      blocks |= bits_of<T>(hn::Ge(hn::LoadU(tag, at), hn::Set(tag, low))) << offset;
                    });
  return blocks;
}

// Calls visit(vector pointer, position) throughout each block that holds a key of at least low.
template <class T, class Visit>
HWY_INLINE void for_each_vector_reaching(std::span<const T> keys, const T* block_tops, T low,
                                         const Visit& visit) {
  const std::span<const T> tops(block_tops, block_count(keys.size()));
  for (std::size_t first = 0; first < tops.size(); first += 32) {
    for (auto blocks = blocks_reaching(tops, first, low); blocks != 0; blocks &= blocks - 1) {
      const std::size_t start =
          (first + static_cast<std::size_t>(std::countr_zero(blocks))) * kBlock;
      if (start + kBlock > keys.size()) {
        for_each_group<1>(keys.subspan(start), kNan<T>,
                          [&](const T* at, std::size_t offset)
                              NUCERT_LAMBDA { visit(at, start + offset); });
        return;
      }
      NUCERT_UNROLL(8)
      for (std::size_t offset = 0; offset < kBlock; offset += hn::Lanes(Tag<T>()))
        visit(keys.data() + start + offset, start + offset);
    }
  }
}

}  // namespace nucert::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
