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
#include <cstring>
#include <utility>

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

// Stores the lanes whose bits are set, and counts them. Not CompressStore: on some AMD processors
// its direct-to-memory form is many times slower.
template <class T>
HWY_INLINE std::size_t store_chosen(Vector<T> vector, std::uint32_t chosen, T* out) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if constexpr (sizeof(T) == sizeof(double)) {
    _mm512_storeu_pd(
        out, _mm512_mask_compress_pd(vector.raw, static_cast<__mmask8>(chosen), vector.raw));
  } else {
    _mm512_storeu_ps(
        out, _mm512_mask_compress_ps(vector.raw, static_cast<__mmask16>(chosen), vector.raw));
  }
#elif HWY_TARGET == HWY_AVX2
  const hn::Repartition<std::int32_t, Tag<T>> words;
  const auto& table = kCompressTable<std::int32_t, 32 / sizeof(T), sizeof(T) / 4>;
  const auto indices = hn::SetTableIndices(words, table.data() + 8 * std::size_t{chosen});
  hn::StoreU(hn::BitCast(Tag<T>(), hn::TableLookupLanes(hn::BitCast(words, vector), indices)),
             Tag<T>(), out);
#elif HWY_MAX_BYTES == 16 && HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SCALAR
  const hn::Repartition<std::uint8_t, Tag<T>> bytes;
  const auto& table = kCompressTable<std::uint8_t, 16 / sizeof(T), sizeof(T)>;
  const auto indices = hn::Load(bytes, table.data() + 16 * std::size_t{chosen});
  hn::StoreU(hn::BitCast(Tag<T>(), hn::TableLookupBytes(hn::BitCast(bytes, vector), indices)),
             Tag<T>(), out);
#else
  const auto bytes = std::bit_cast<std::array<std::uint8_t, 8>>(std::uint64_t{chosen});
  hn::StoreU(hn::Compress(vector, hn::LoadMaskBits(Tag<T>(), bytes.data())), Tag<T>(), out);
#endif
  return hwy::PopCount(chosen);
}

// A key is marked by its bit in a word of 64. Of the words for these keys' blocks, this zeroes
// those that mark_group may not write whole.
template <class T>
HWY_INLINE void prepare_marks(std::size_t keys, std::uint64_t* marks) {
  if (hn::Lanes(Tag<T>()) == 1) std::fill_n(marks, keys / kBlock * kBlockWords, 0);
  if (keys % kBlock != 0) std::fill_n(marks + keys / kBlock * kBlockWords, kBlockWords, 0);
}

// Marks the lanes that chosen(i) gives for each vector i of the group at this offset.
template <class T, class Chosen>
HWY_INLINE void mark_group(const Chosen& chosen, std::size_t offset, std::uint64_t* marks) {
  auto* const bytes = reinterpret_cast<std::uint8_t*>(marks) + offset / 8;
  const std::size_t lanes = hn::Lanes(Tag<T>());
  std::uint32_t packed = 0;
  NUCERT_UNROLL(4)
  for (std::size_t i = 0; i < 4; ++i) {
    const std::uint32_t bits = bits_of<T>(chosen(i));
    if (lanes >= 8) {
      std::memcpy(bytes + i * lanes / 8, &bits, lanes / 8);
    } else {
      packed |= bits << i * lanes;
    }
  }
  if (lanes == 1) *bytes |= static_cast<std::uint8_t>(packed << offset % 8);
  if (lanes < 8) std::memcpy(bytes, &packed, 4 * lanes / 8);
}

// Writes the words that mark the keys of a block for which test(vector) holds.
template <class T, class Test>
HWY_INLINE void mark_block(const T* block, const Test& test, std::uint64_t* marks) {
  const std::size_t step = 4 * hn::Lanes(Tag<T>());
  prepare_marks<T>(kBlock, marks);
  NUCERT_UNROLL(4)
  for (std::size_t offset = 0; offset < kBlock; offset += step) {
    const Group<T> group = load_group(block + offset);
    mark_group<T>([&](std::size_t i) NUCERT_LAMBDA { return test(group[i]); }, offset, marks);
  }
}

HWY_INLINE std::size_t count_marks(std::span<const std::uint64_t> marks) {
  std::size_t count = 0;
  for (const std::uint64_t word : marks) count += hwy::PopCount(word);
  return count;
}

// It copies kBatch keys at a time, marked or not, since a branch for each would be mispredicted.
template <int kBatch, class T, class KeysOf>
HWY_INLINE void copy_in_batches(std::span<const std::uint64_t> marks, const KeysOf& keys_of,
                                T* out) {
  for (std::size_t word = 0; word < marks.size(); ++word) {
    const T* const keys = keys_of(word);
    std::uint64_t bits = marks[word];
    T* next = out;
    out += hwy::PopCount(bits);
    do {
      NUCERT_UNROLL(8)
      for (int turn = 0; turn < kBatch; ++turn, bits &= bits - 1)
        *next++ = keys[static_cast<unsigned>(std::countr_zero(bits)) % 64];
    } while (bits != 0);
  }
}

// Copies the marked keys, and counts them. keys_of(word) points to the 64 keys of that word.
template <class T, class KeysOf>
HWY_NOINLINE std::size_t copy_marked(std::span<const std::uint64_t> marks, const KeysOf& keys_of,
                                     T* out) {
  const std::size_t lanes = hn::Lanes(Tag<T>());
  const std::size_t count = count_marks(marks);
  // To compress a vector costs about as much as to copy one and a half keys singly.
  if (2 * count > 3 * marks.size() * (64 / lanes)) {
    for (std::size_t word = 0; word < marks.size(); ++word) {
      const T* const keys = keys_of(word);
      std::uint64_t bits = marks[word];
      NUCERT_UNROLL(8)
      for (std::size_t offset = 0; offset < 64; offset += lanes, bits >>= lanes)
        out += store_chosen(hn::LoadU(Tag<T>(), keys + offset), bits & ((1U << lanes) - 1), out);
    }
  } else if (2 * count > 3 * marks.size()) {
    copy_in_batches<8>(marks, keys_of, out);
  } else {
    copy_in_batches<2>(marks, keys_of, out);
  }
  return count;
}

template <class T>
HWY_INLINE std::size_t copy_marked(std::span<const T> keys, const std::uint64_t* marks, T* out) {
  const std::size_t whole = keys.size() / 64;
  std::size_t count = copy_marked<T>(
      {marks, whole}, [&](std::size_t word) { return keys.data() + 64 * word; }, out);
  for (auto bits = keys.size() % 64 == 0 ? 0 : marks[whole]; bits != 0; bits &= bits - 1)
    out[count++] = keys[64 * whole + static_cast<std::size_t>(std::countr_zero(bits))];
  return count;
}

template <class T>
std::size_t gather(std::span<const T> keys, const T* block_tops, T low, T high, T* out) {
  const Tag<T> tag;
  std::size_t count = 0;
  const auto copy_inside = [&](const T* at, std::size_t) NUCERT_LAMBDA {
    const auto vector = hn::LoadU(tag, at);
    const auto inside =
        hn::And(hn::Ge(vector, hn::Set(tag, low)), hn::Le(vector, hn::Set(tag, high)));
    count += store_chosen(vector, bits_of<T>(inside), out + count);
  };
  if (block_tops == nullptr) {
    for_each_group<1>(keys, kNan<T>, copy_inside);
  } else {
    Blocks<T>(keys, block_tops).for_each_reaching(low, [&](const T* at, std::size_t) NUCERT_LAMBDA {
      for_each_group<1, T>({at, kBlock}, kNan<T>, copy_inside);
    });
  }
  return count;
}

inline std::size_t nth_set_bit(const std::uint64_t* words, std::size_t index) {
  std::size_t word = 0;
  for (std::size_t count = 0; (count = hwy::PopCount(words[word])) <= index; ++word) index -= count;
  std::uint64_t bits = words[word];
  for (; index > 0; --index) bits &= bits - 1;
  return word * 64 + static_cast<std::size_t>(std::countr_zero(bits));
}

using BlockMarks = std::array<std::uint64_t, kBlockWords>;

template <class T>
HWY_INLINE BlockMarks marks_of_equal(const T* block, T value) {
  BlockMarks marks;
  mark_block(
      block,
      [&](Vector<T> vector) NUCERT_LAMBDA { return hn::Eq(vector, hn::Set(Tag<T>(), value)); },
      marks.data());
  return marks;
}

template <class T>
std::size_t find(std::span<const T> keys, const T* block_tops, T value, std::size_t nth) {
  std::size_t seen = 0;
  std::size_t position = 0;
  Blocks<T>(keys, block_tops)
      .for_each_reaching(value, [&](const T* at, std::size_t block) NUCERT_LAMBDA {
        if (seen >= nth) return;
        const BlockMarks equal = marks_of_equal(at, value);
        const std::size_t before = std::exchange(seen, seen + count_marks(equal));
        if (seen >= nth) position = block * kBlock + nth_set_bit(equal.data(), nth - before - 1);
      });
  return position;
}

// Takes the marks off all of `equal` but its first `ties`. Returns how many ties are still wanted.
HWY_INLINE std::size_t unmark_late_ties(std::uint64_t* marks, const BlockMarks& equal,
                                        std::size_t ties) {
  for (std::size_t word = 0; word < equal.size(); ++word) {
    std::uint64_t late = equal[word];
    const std::size_t count = hwy::PopCount(late);
    if (count <= ties) {
      ties -= count;
      continue;
    }
    for (; ties > 0; --ties) late &= late - 1;
    marks[word] &= ~late;
  }
  return ties;
}

template <class T>
Kept keep(std::span<const T> keys, const T* block_tops, T edge, std::size_t ties, T* out,
          std::uint64_t* marks, std::uint32_t* indices) {
  const bool keeps_all_ties = ties == kAllTies;
  const auto reaches = [&](Vector<T> vector)
                           NUCERT_LAMBDA { return hn::Ge(vector, hn::Set(Tag<T>(), edge)); };
  // Some blocks are marked before any is copied. The copying branches on the marks, and a
  // mispredicted branch costs far less when they are long since known.
  std::array<const T*, 16> waiting;
  Kept kept{};
  const auto copy_last = [&](std::size_t count) NUCERT_LAMBDA {
    const auto keys_of = [&](std::size_t word) {
      return waiting[word / kBlockWords] + word % kBlockWords * 64;
    };
    kept.keys += copy_marked<T>({marks + (kept.blocks - count) * kBlockWords, count * kBlockWords},
                                keys_of, out + kept.keys);
  };
  Blocks<T> blocks(keys, block_tops);
  blocks.for_each_reaching(edge, [&](const T* at, std::size_t block) NUCERT_LAMBDA {
    if (!keeps_all_ties && ties == 0 && block_tops[block] == edge) return;
    std::uint64_t* const own = marks + kept.blocks * kBlockWords;
    mark_block(at, reaches, own);
    if (!keeps_all_ties) ties = unmark_late_ties(own, marks_of_equal(at, edge), ties);
    waiting[kept.blocks % waiting.size()] = at;
    indices[kept.blocks++] = static_cast<std::uint32_t>(block);
    if (kept.blocks % waiting.size() == 0) copy_last(waiting.size());
  });
  copy_last(kept.blocks % waiting.size());
  return kept;
}

}  // namespace nucert::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
