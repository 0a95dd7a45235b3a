// The bodies of the kernels. kernels.cpp includes this once for each vector target.
#if defined(NUCERT_KERNELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NUCERT_KERNELS_INL_H
#undef NUCERT_KERNELS_INL_H
#else
#define NUCERT_KERNELS_INL_H
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "src/kernels.h"
#include "src/weight_bounds.h"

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

template <class T>
HWY_INLINE Vector<T> exponential(Vector<T> keys, T top, T scale, T least_difference) {
  const Tag<T> tag;
  const hn::RebindToUnsigned<Tag<T>> bits;
  constexpr int kMantissaBits = std::numeric_limits<T>::digits - 1;
  // Adding this rounds to an integer and leaves that integer in the low bits.
  const auto rounder = hn::Set(tag, static_cast<T>(std::uint64_t{3} << (kMantissaBits - 1)));
  const auto difference = hn::Max(hn::Sub(keys, hn::Set(tag, top)), hn::Set(tag, least_difference));
  const auto shifted = hn::MulAdd(difference, hn::Set(tag, scale), rounder);
  // Either the product is rounded and the rest is exact, or (if fused) only this result is rounded,
  // which is no larger. exponent_error covers both.
  const auto fraction = hn::MulSub(difference, hn::Set(tag, scale), hn::Sub(shifted, rounder));
  constexpr auto& kCoefficients = Exp2<T>::kCoefficients;
  auto power = hn::Set(tag, kCoefficients.back());
  NUCERT_UNROLL(16)
  for (std::size_t k = 2; k <= kCoefficients.size(); ++k) {
    power = hn::MulAdd(power, fraction, hn::Set(tag, kCoefficients[kCoefficients.size() - k]));
  }  // Exp2<T>::kError
  const auto whole = hn::ShiftLeft<kMantissaBits>(hn::BitCast(bits, shifted));
  return hn::BitCast(tag, hn::Add(hn::BitCast(bits, power), whole));  // Exact.
}

// Calls use(weigh), where weigh maps a vector of keys to their weights.
template <class T, class Use>
HWY_INLINE auto with_weigher(const Weighing<T>& weighing, const Use& use) {
  using Kind = typename Weighing<T>::Kind;
  if (weighing.kind == Kind::kExponential) {
    const T least = Weighing<T>::kLeastExponent / weighing.scale;
    return use([top = weighing.top, scale = weighing.scale, least](Vector<T> keys)
                   NUCERT_LAMBDA { return exponential<T>(keys, top, scale, least); });
  }
  // One body serves both of the other kinds, which keeps the code small.
  const T least = weighing.kind == Kind::kCount ? 1 : 0;
  const T most = weighing.kind == Kind::kCount ? 1 : kInfinity<T>;
  return use([least, most](Vector<T> keys) NUCERT_LAMBDA {
    return hn::Min(hn::Max(keys, hn::Set(Tag<T>(), least)), hn::Set(Tag<T>(), most));
  });
}

template <class T>
HWY_INLINE Vector<double> fold_to_doubles(Vector<T> terms) {
  if constexpr (sizeof(T) == sizeof(double)) {
    return terms;
  } else {
    const Tag<double> wide;
    const hn::Rebind<float, Tag<double>> narrow;
    HWY_ALIGN std::array<float, kMostLanes<float>> lanes;
    hn::StoreU(terms, Tag<float>(), lanes.data());
    const auto low = hn::PromoteTo(wide, hn::LoadU(narrow, lanes.data()));
    if (hn::Lanes(wide) == hn::Lanes(Tag<float>())) return low;
    return hn::Add(low, hn::PromoteTo(wide, hn::LoadU(narrow, lanes.data() + hn::Lanes(wide))));
  }
}

template <class T>
HWY_INLINE Vector<double> add_four(Vector<double> sum, Vector<T> a, Vector<T> b, Vector<T> c,
                                   Vector<T> d) {
  return hn::Add(sum, fold_to_doubles<T>(hn::Add(hn::Add(a, b), hn::Add(c, d))));
}

// Sums term(vector of keys, its position), from first to last, as summation_error assumes.
template <class T, class Term>
HWY_INLINE double sum_terms(std::span<const T> keys, const Term& term) {
  const Tag<T> tag;
  const Tag<double> wide;
  double sum = 0;
  for (std::size_t start = 0; start < keys.size(); start += kRun) {
    auto run = hn::Zero(wide);
    const auto add_group = [&](const T* at, std::size_t offset) NUCERT_LAMBDA {
      const auto of = [&](std::size_t vector) NUCERT_LAMBDA {
        const std::size_t within = vector * hn::Lanes(tag);
        return term(hn::LoadU(tag, at + within), start + offset + within);
      };
      const auto first = of(0);
      const auto second = of(1);
      const auto third = of(2);
      run = add_four<T>(run, first, second, third, of(3));
    };
    for_each_group<4>(slice(keys, start, kRun), -kInfinity<T>, add_group);
    sum += hn::GetLane(hn::SumOfLanes(wide, run));
  }
  return sum;
}

template <class T>
HWY_INLINE T highest_lane(Vector<T> vector) {
#if HWY_TARGET == HWY_EMU128
  // This target's MaxOfLanes gives the lowest finite number when every lane is -infinity.
  if (hn::AllTrue(Tag<T>(), hn::Eq(vector, hn::Set(Tag<T>(), -kInfinity<T>)))) return -kInfinity<T>;
#endif
  return hn::GetLane(hn::MaxOfLanes(Tag<T>(), vector));
}

template <bool kCopy, class T>
HWY_INLINE Survey<T> survey_with(std::span<const T> keys, T* block_tops, T* copy) {
  const Tag<T> tag;
  const std::size_t lanes = hn::Lanes(tag);
  auto top = hn::Set(tag, -kInfinity<T>);
  // Max may drop a NaN, but a sum keeps it. (It also makes one from opposite infinities.)
  auto sum = hn::Zero(tag);
  const auto survey_block = [&](const T* at, std::size_t start) NUCERT_LAMBDA {
    auto block_top = hn::Set(tag, -kInfinity<T>);
    auto block_sum = hn::Zero(tag);
    NUCERT_UNROLL(8)
    for (std::size_t offset = 0; offset < kBlock; offset += 2 * lanes) {
      const auto left = hn::LoadU(tag, at + offset);
      const auto right = hn::LoadU(tag, at + offset + lanes);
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
  constexpr std::size_t kAhead = 4096 / sizeof(T);
  std::size_t start = 0;
  for (; start + kBlock <= keys.size(); start += kBlock) {
    const T* const ahead = keys.data() + std::min(start + kAhead, keys.size() - kBlock);
    NUCERT_UNROLL(16)
    for (std::size_t line = 0; line < kBlock; line += 64 / sizeof(T)) hwy::Prefetch(ahead + line);
    survey_block(keys.data() + start, start);
  }
  if (start < keys.size()) {
    std::array<T, kBlock> last;
    last.fill(-kInfinity<T>);
    std::copy(keys.data() + start, keys.data() + keys.size(), last.data());
    survey_block(last.data(), start);
  }
  return {highest_lane<T>(top), !hn::AllFalse(tag, hn::IsNaN(sum))};
}

template <class T>
Survey<T> survey(std::span<const T> keys, T* block_tops, T* copy) {
  return copy == nullptr ? survey_with<false>(keys, block_tops, copy)
                         : survey_with<true>(keys, block_tops, copy);
}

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

template <class T>
double mass(std::span<const T> keys, const Weighing<T>& weighing) {
  if (weighing.kind == Weighing<T>::Kind::kCount) return static_cast<double>(keys.size());
  return with_weigher(weighing, [&](const auto& weigher) NUCERT_LAMBDA {
    return sum_terms(keys,
                     [&](Vector<T> vector, std::size_t) NUCERT_LAMBDA { return weigher(vector); });
  });
}

template <class T>
Portion portion_above(std::span<const T> keys, T bound, const Weighing<T>& weighing) {
  return with_weigher(weighing, [&](const auto& weigher) NUCERT_LAMBDA {
    const Tag<T> tag;
    std::size_t count = 0;
    const double sum = sum_terms(keys, [&](Vector<T> vector, std::size_t) NUCERT_LAMBDA {
      const auto above = hn::Gt(vector, hn::Set(tag, bound));
      count += hn::CountTrue(tag, above);
      return hn::IfThenElseZero(above, weigher(vector));
    });
    return Portion{sum, count};
  });
}

template <class T>
void weigh(std::span<const T> keys, const Weighing<T>& weighing, T* weights) {
  with_weigher(weighing, [&](const auto& weigher) NUCERT_LAMBDA {
    const Tag<T> tag;
    for_each_group<1>(keys, -kInfinity<T>, [&](const T* at, std::size_t offset) NUCERT_LAMBDA {
      hn::StoreU(weigher(hn::LoadU(tag, at)), tag, weights + offset);
    });
  });
}

template <class T>
Portion sample_at_most(std::span<const T> keys, const T* weights, T bound) {
  const Tag<T> tag;
  auto sum = hn::Zero(tag);
  std::size_t count = 0;
  const auto term = [&](std::size_t at) NUCERT_LAMBDA {
    const auto within = hn::Le(hn::LoadU(tag, keys.data() + at), hn::Set(tag, bound));
    count += hn::CountTrue(tag, within);
    return hn::IfThenElseZero(within, hn::LoadU(tag, weights + at));
  };
  for (std::size_t at = 0; at < keys.size(); at += 2 * hn::Lanes(tag))
    sum = hn::Add(sum, hn::Add(term(at), term(at + hn::Lanes(tag))));
  return {hn::GetLane(hn::SumOfLanes(tag, sum)), count};
}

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
  const hn::Repartition<std::int32_t, Tag<T>> words;
  const auto& table = kCompressTable<std::int32_t, 32 / sizeof(T), sizeof(T) / 4>;
  const auto indices = hn::SetTableIndices(words, table.data() + 8 * bits_of<T>(chosen));
  hn::StoreU(hn::BitCast(Tag<T>(), hn::TableLookupLanes(hn::BitCast(words, vector), indices)),
             Tag<T>(), out);
#elif HWY_MAX_BYTES == 16 && HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SCALAR
  const hn::Repartition<std::uint8_t, Tag<T>> bytes;
  const auto& table = kCompressTable<std::uint8_t, 16 / sizeof(T), sizeof(T)>;
  const auto indices = hn::Load(bytes, table.data() + 16 * bits_of<T>(chosen));
  hn::StoreU(hn::BitCast(Tag<T>(), hn::TableLookupBytes(hn::BitCast(bytes, vector), indices)),
             Tag<T>(), out);
#else
  hn::StoreU(hn::Compress(vector, chosen), Tag<T>(), out);
#endif
}

template <bool kCopy, class T, class Weigher>
HWY_INLINE Split split_with(std::span<const T> keys, T low, T high, const Weigher& weigher,
                            T* out) {
  const Tag<T> tag;
  const Tag<double> wide;
  auto above = hn::Zero(wide);
  auto rest = hn::Zero(wide);
  std::size_t count_above = 0;
  std::size_t inside = 0;
  struct Parts {
    Vector<T> above;
    Vector<T> rest;
  };
  for_each_group<4>(keys, -kInfinity<T>, [&](const T* at, std::size_t) NUCERT_LAMBDA {
    const auto divide = [&](std::size_t index) NUCERT_LAMBDA {
      const auto vector = hn::LoadU(tag, at + index * hn::Lanes(tag));
      const auto is_above = hn::Gt(vector, hn::Set(tag, high));
      const auto is_inside = hn::AndNot(is_above, hn::Ge(vector, hn::Set(tag, low)));
      if constexpr (kCopy) store_chosen(vector, is_inside, out + inside);
      inside += hn::CountTrue(tag, is_inside);
      count_above += hn::CountTrue(tag, is_above);
      const auto weights = weigher(vector);
      return Parts{hn::IfThenElseZero(is_above, weights), hn::IfThenZeroElse(is_above, weights)};
    };
    const Parts first = divide(0);
    const Parts second = divide(1);
    const Parts third = divide(2);
    const Parts fourth = divide(3);
    above = add_four<T>(above, first.above, second.above, third.above, fourth.above);
    rest = add_four<T>(rest, first.rest, second.rest, third.rest, fourth.rest);
  });
  return {{hn::GetLane(hn::SumOfLanes(wide, above)), count_above},
          hn::GetLane(hn::SumOfLanes(wide, rest)),
          inside};
}

template <class T>
Split split(std::span<const T> keys, T low, T high, const Weighing<T>& weighing, T* out) {
  return with_weigher(weighing, [&](const auto& weigher) NUCERT_LAMBDA {
    return out == nullptr ? split_with<false>(keys, low, high, weigher, out)
                          : split_with<true>(keys, low, high, weigher, out);
  });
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
Portion mass_and_keep(std::span<const T> keys, const Weighing<T>& weighing, T edge, T* out,
                      std::uint8_t* bitmap) {
  return with_weigher(weighing, [&](const auto& weigher) NUCERT_LAMBDA {
    std::size_t count = 0;
    const double sum = sum_terms(keys, [&](Vector<T> vector, std::size_t position) NUCERT_LAMBDA {
      keep_lanes(vector, hn::Ge(vector, hn::Set(Tag<T>(), edge)), position, out, count, bitmap);
      return weigher(vector);
    });
    return Portion{sum, count};
  });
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

// Widens 16-bit patterns with convert, which maps them (in 32-bit lanes) to floats.
template <class Convert>
HWY_INLINE void widen_halves(std::span<const std::uint16_t> bits, float* out,
                             const Convert& convert) {
  const hn::RebindToUnsigned<Tag<float>> words;
  const hn::Rebind<std::uint16_t, Tag<float>> halves;
  const std::size_t lanes = hn::Lanes(words);
  const auto visit = [&](const std::uint16_t* at, std::size_t offset) NUCERT_LAMBDA {
    hn::StoreU(convert(hn::PromoteTo(words, hn::LoadU(halves, at))), Tag<float>(), out + offset);
  };
  std::size_t offset = 0;
  for (; offset + lanes <= bits.size(); offset += lanes) visit(bits.data() + offset, offset);
  std::array<std::uint16_t, kMostLanes<float>> last{};
  std::copy(bits.data() + offset, bits.data() + bits.size(), last.data());
  visit(last.data(), offset);
}

inline void widen_bfloat16(std::span<const std::uint16_t> bits, float* out) {
  widen_halves(bits, out, [](auto word) NUCERT_LAMBDA {
    return hn::BitCast(Tag<float>(), hn::ShiftLeft<16>(word));
  });
}

// Highway's own conversion loses infinities and NaN on targets without the instruction.
inline void widen_float16(std::span<const std::uint16_t> bits, float* out) {
  widen_halves(bits, out, [](auto word) NUCERT_LAMBDA {
    const Tag<float> tag;
    const hn::RebindToUnsigned<Tag<float>> words;
    const auto magnitude = hn::ShiftLeft<13>(hn::And(word, hn::Set(words, 0x7FFFU)));
    const auto normal = hn::BitCast(tag, hn::Add(magnitude, hn::Set(words, 112U << 23)));
    const auto subnormal = hn::Sub(hn::Add(normal, normal), hn::Set(tag, 0x1p-14F));
    const auto special = hn::BitCast(tag, hn::Or(magnitude, hn::Set(words, 0x7F800000U)));
    auto value = hn::IfThenElse(hn::Lt(normal, hn::Set(tag, 0x1p-14F)), subnormal, normal);
    value = hn::IfThenElse(hn::Ge(normal, hn::Set(tag, 0x1p16F)), special, value);
    const auto sign = hn::ShiftLeft<16>(hn::And(word, hn::Set(words, 0x8000U)));
    return hn::Or(value, hn::BitCast(tag, sign));
  });
}

inline void widen_float32(std::span<const float> keys, double* out) {
  const Tag<double> wide;
  const hn::Rebind<float, Tag<double>> narrow;
  std::size_t offset = 0;
  for (; offset + hn::Lanes(wide) <= keys.size(); offset += hn::Lanes(wide)) {
    hn::StoreU(hn::PromoteTo(wide, hn::LoadU(narrow, keys.data() + offset)), wide, out + offset);
  }
  std::copy(keys.data() + offset, keys.data() + keys.size(), out + offset);
}

}  // namespace nucert::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
