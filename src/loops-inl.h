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

// Four vectors in a row. A kernel takes each step on all four, so that the CPU can overlap them.
template <class T>
using Group = std::array<Vector<T>, 4>;

template <class Make>
HWY_INLINE auto group_of(const Make& make) {
  return std::array{make(std::size_t{0}), make(std::size_t{1}), make(std::size_t{2}),
                    make(std::size_t{3})};
}

template <class T>
HWY_INLINE Group<T> load_group(const T* at) {
  return group_of([&](std::size_t i)
                      NUCERT_LAMBDA { return hn::LoadU(Tag<T>(), at + i * hn::Lanes(Tag<T>())); });
}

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

// Keys as whole blocks: a short last one is a padded copy, which lasts as long as this does.
template <class T>
class Blocks {
 public:
  Blocks(std::span<const T> keys, const T* tops)
      : keys_(keys), tops_(tops, block_count(keys.size())) {}

  // Calls visit(pointer, index) on each block that holds a key of at least low.
  template <class Visit>
  HWY_INLINE void for_each_reaching(T low, const Visit& visit) {
    for (std::size_t first = 0; first < tops_.size(); first += 64) {
      for (std::uint64_t bits = reaching(first, low); bits != 0; bits &= bits - 1) {
        const std::size_t block = first + static_cast<std::size_t>(std::countr_zero(bits));
        visit(keys_of(block), block);
      }
    }
  }

 private:
  // As bits, so that a branch is taken only for a block that reaches.
  HWY_INLINE std::uint64_t reaching(std::size_t first, T low) const {
    const Tag<T> tag;
    std::uint64_t bits = 0;
    for_each_group<1>(
        slice(tops_, first, 64), kNan<T>, [&](const T* at, std::size_t offset) NUCERT_LAMBDA {
          bits |= std::uint64_t{bits_of<T>(hn::Ge(hn::LoadU(tag, at), hn::Set(tag, low)))}
                  << offset;
        });
    return bits;
  }

  HWY_INLINE const T* keys_of(std::size_t block) {
    const std::span<const T> rest = keys_.subspan(block * kBlock);
    if (rest.size() >= kBlock) return rest.data();
    last_.fill(kNan<T>);
    std::ranges::copy(rest, last_.begin());
    return last_.data();
  }

  std::span<const T> keys_;
  std::span<const T> tops_;
  std::array<T, kBlock> last_;
};

}  // namespace nucert::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
