// The kernels that count, find and copy out keys, and weigh none.
#if defined(NUCERT_PICK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NUCERT_PICK_INL_H
#undef NUCERT_PICK_INL_H
#else
#define NUCERT_PICK_INL_H
#endif

#include <algorithm>
#include <array>
#include <bit>

#include <hwy/highway.h>

#include "src/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nucert::detail::HWY_NAMESPACE {

template <class T>
std::size_t count_equal(std::span<const T> keys, T value) {
  const Tag<T> tag;
  std::size_t count = 0;
  for_each_group<1>(keys, kNan<T>, [&](const T* at, std::size_t) NUCERT_LAMBDA {
    count += hn::CountTrue(tag, hn::Eq(hn::LoadU(tag, at), hn::Set(tag, value)));
  });
  return count;
}

// For each mask, the indices that move its lanes to the front. An index is one kPart-th of a lane.
// Highway has such tables, but in local arrays, which GCC copies to the stack for every vector.
template <class Index, std::size_t kLanes, std::size_t kParts>
alignas(64) constexpr auto kCompressTable = [] {
  std::array<Index, (kLanes * kParts) << kLanes> table{};
  for (std::size_t mask = 0; mask < std::size_t{1} << kLanes; ++mask) {
    std::size_t next = mask * kLanes * kParts;
    for (std::size_t part = 0; part < kLanes * kParts; ++part) {
      if ((mask >> part / kParts & 1) != 0) table[next++] = static_cast<Index>(part);
    }
  }
  return table;
}();

// Not CompressStore: on some AMD processors its direct-to-memory form is many times slower.
template <class T, class Mask>
HWY_INLINE void store_chosen(Vector<T> vector, Mask chosen, T* out) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if constexpr (sizeof(T) == sizeof(double)) {
    _mm512_storeu_pd(out, _mm512_mask_compress_pd(vector.raw, chosen.raw, vector.raw));
  } else {
    _mm512_storeu_ps(out, _mm512_mask_compress_ps(vector.raw, chosen.raw, vector.raw));
  }
#elif HWY_TARGET == HWY_AVX2
  const hn::Repartition<std::int32_t, Tag<T> > words;
  const auto& table = kCompressTable<std::int32_t, 32 / sizeof(T), sizeof(T) / 4>;
  const auto indices = hn::SetTableIndices(words, table.data() + 8 * bits_of<T>(chosen));
  hn::StoreU(hn::BitCast(Tag<T>(), hn::TableLookupLanes(hn::BitCast(words, vector), indices)),
             Tag<T>(), out);
#elif HWY_MAX_BYTES == 16 && HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SCALAR
  const hn::Repartition<std::uint8_t, Tag<T> > bytes;
  const auto& table = kCompressTable<std::uint8_t, 16 / sizeof(T), sizeof(T)>;
  const auto indices = hn::Load(bytes, table.data() + 16 * bits_of<T>(chosen));
  hn::StoreU(hn::BitCast(Tag<T>(), hn::TableLookupBytes(hn::BitCast(bytes, vector), indices)),
             Tag<T>(), out);
#else
  hn::StoreU(hn::Compress(vector, chosen), Tag<T>(), out);
#endif
}

template <class T>
std::size_t gather(std::span<const T> keys, const T* block_tops, T low, T high, T* out) {
  const Tag<T> tag;
  std::size_t count = 0;
  const auto visit = [&](const T* at, std::size_t) NUCERT_LAMBDA {
    const auto vector = hn::LoadU(tag, at);
    const auto inside =
        hn::And(hn::Ge(vector, hn::Set(tag, low)), hn::Le(vector, hn::Set(tag, high)));
    store_chosen(vector, inside, out + count);
    count += hn::CountTrue(tag, inside);
  };
  if (block_tops == nullptr) {
    for_each_group<1>(keys, kNan<T>, visit);
  } else {
    for_each_vector_reaching(keys, block_tops, low, visit);
  }
  return count;
}

template <class T>
std::size_t find(std::span<const T> keys, const T* block_tops, T value, std::size_t nth) {
  const Tag<T> tag;
  std::size_t seen = 0;
  std::size_t position = 0;
  std::size_t seen_before = 0;
  for_each_vector_reaching(
      keys, block_tops, value, [&](const T* at, std::size_t offset) NUCERT_LAMBDA {
        if (seen >= nth) return;
        position = offset;
        seen_before = seen;
        seen += hn::CountTrue(tag, hn::Eq(hn::LoadU(tag, at), hn::Set(tag, value)));
      });
  for (;; ++position) {
    if (keys[position] == value && ++seen_before == nth) return position;
  }
}

// Appends the kept lanes of the vector at this position to `out`, and sets their bits.
template <class T, class Mask>
HWY_INLINE void keep_lanes(Vector<T> vector, Mask kept, std::size_t position, T* out,
                           std::size_t& count, std::uint8_t* bitmap) {
  const Tag<T> tag;
  store_chosen(vector, kept, out + count);
  count += hn::CountTrue(tag, kept);
  if (hn::Lanes(tag) >= 8) {
    hn::StoreMaskBits(tag, kept, bitmap + position / 8);
  } else {
    bitmap[position / 8] |= static_cast<std::uint8_t>(bits_of<T>(kept) << position % 8);
  }
}

template <class T>
std::size_t keep(std::span<const T> keys, const T* block_tops, T edge, std::size_t ties, T* out,
                 std::uint8_t* bitmap) {
  const Tag<T> tag;
  std::size_t count = 0;
  const auto keep_where = [&](const auto& is_kept) NUCERT_LAMBDA {
    for_each_vector_reaching(
        keys, block_tops, edge, [&](const T* at, std::size_t offset) NUCERT_LAMBDA {
          const auto vector = hn::LoadU(tag, at);
          keep_lanes(vector, is_kept(vector, offset), offset, out, count, bitmap);
        });
  };
  const auto edges = hn::Set(tag, edge);
  if (ties == kAllTies) {
    keep_where([&](Vector<T> vector, std::size_t /*offset*/)
                   NUCERT_LAMBDA { return hn::Ge(vector, edges); });
    return count;
  }
  const std::size_t ties_end = find(keys, block_tops, edge, ties) + 1;
  keep_where([&](Vector<T> vector, std::size_t offset) NUCERT_LAMBDA {
    if (offset >= ties_end) return hn::Gt(vector, edges);
    if (offset + hn::Lanes(tag) <= ties_end) return hn::Ge(vector, edges);
    return hn::Or(hn::Gt(vector, edges),
                  hn::And(hn::Eq(vector, edges), hn::FirstN(tag, ties_end - offset)));
  });
  return count;
}

inline std::size_t nth_set_bit(const std::uint64_t* words, std::size_t index) {
  std::size_t word = 0;
  for (std::size_t count = 0;
       (count = static_cast<std::size_t>(__builtin_popcountll(words[word]))) <= index; ++word)
    index -= count;
  std::uint64_t bits = words[word];
  for (; index > 0; --index) bits &= bits - 1;
  return word * 64 + static_cast<std::size_t>(std::countr_zero(bits));
}

}  // namespace nucert::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
