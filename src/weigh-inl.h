// The kernels that weigh keys to the precision of their type.
#if defined(NUCERT_WEIGH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NUCERT_WEIGH_INL_H
#undef NUCERT_WEIGH_INL_H
#else
#define NUCERT_WEIGH_INL_H
#endif

#include <algorithm>
#include <array>
#include <limits>

#include <hwy/highway.h>

#include "src/loops-inl.h"
#include "src/pick-inl.h"
#include "src/weight_bounds.h"

HWY_BEFORE_NAMESPACE();
namespace nucert::detail::HWY_NAMESPACE {

// Adding this rounds to an integer and leaves that integer in the low bits.
template <class T>
constexpr T kRounder = std::uint64_t{3} << (std::numeric_limits<T>::digits - 2);

// 2^(difference * scale - octaves), given kRounder - octaves.
template <class T>
HWY_INLINE Group<T> exponential(const Group<T>& differences, T least, T scale, T rounder) {
  const Tag<T> tag;
  const hn::RebindToUnsigned<Tag<T>> bits;
  constexpr int kMantissaBits = std::numeric_limits<T>::digits - 1;
  const auto clamped = group_of(
      [&](std::size_t i) NUCERT_LAMBDA { return hn::Max(differences[i], hn::Set(tag, least)); });
  const auto shifted = group_of([&](std::size_t i) NUCERT_LAMBDA {
    return hn::MulAdd(clamped[i], hn::Set(tag, scale), hn::Set(tag, rounder));
  });
  // Either the product is rounded and the rest is exact, or (if fused) only this result is rounded,
  // which is no larger. exponent_error covers both.
  const auto fractions = group_of([&](std::size_t i) NUCERT_LAMBDA {
    return hn::MulSub(clamped[i], hn::Set(tag, scale), hn::Sub(shifted[i], hn::Set(tag, rounder)));
  });
  constexpr auto& kCoefficients = Exp2<T>::kCoefficients;
  auto powers =
      group_of([&](std::size_t) NUCERT_LAMBDA { return hn::Set(tag, kCoefficients.back()); });
  NUCERT_UNROLL(16)
  for (std::size_t k = 2; k <= kCoefficients.size(); ++k) {
    const auto coefficient = hn::Set(tag, kCoefficients[kCoefficients.size() - k]);
    powers = group_of([&](std::size_t i) NUCERT_LAMBDA {
      return hn::MulAdd(powers[i], fractions[i], coefficient);
    });
  }  // Exp2<T>::kError
  return group_of([&](std::size_t i) NUCERT_LAMBDA {
    const auto whole = hn::ShiftLeft<kMantissaBits>(hn::BitCast(bits, shifted[i]));
    return hn::BitCast(tag, hn::Add(hn::BitCast(bits, powers[i]), whole));  // Exact.
  });
}

// Calls use(weigh), where weigh maps a group of keys to their weights.
template <class T, class Use>
HWY_INLINE auto with_weigher(const Weighing<T>& weighing, const Use& use) {
  using Kind = typename Weighing<T>::Kind;
  if (weighing.kind == Kind::kExponential) {
    const T scale = weighing.scale;
    const T rounder = kRounder<T> - weighing.octaves;
    const T least = (Weighing<T>::kLeastExponent + weighing.octaves) / scale;
    const auto from_zero = [=](const Group<T>& keys) NUCERT_LAMBDA {
      return exponential<T>(keys, least, scale, rounder);
    };
    if constexpr (HWY_NATIVE_FMA && sizeof(T) == sizeof(float)) {
      if (weighing.origin == 0) return use(from_zero);
    }
    return use([from_zero, origin = weighing.origin](const Group<T>& keys) NUCERT_LAMBDA {
      return from_zero(group_of([&](std::size_t i) NUCERT_LAMBDA {
        return hn::Sub(keys[i], hn::Set(Tag<T>(), origin));
      }));
    });
  }
  // One body serves both of the other kinds, which keeps the code small.
  const T least = weighing.kind == Kind::kCount ? 1 : 0;
  const T most = weighing.kind == Kind::kCount ? 1 : kInfinity<T>;
  return use([least, most](const Group<T>& keys) NUCERT_LAMBDA {
    return group_of([&](std::size_t i) NUCERT_LAMBDA {
      return hn::Min(hn::Max(keys[i], hn::Set(Tag<T>(), least)), hn::Set(Tag<T>(), most));
    });
  });
}

// Sums up to a run of terms as summation_error assumes: four vectors at a time in T, and those sums
// in double. Floats wait in memory to be widened, since to do that in the loop that weighs them
// makes its chains of latency too long for the CPU to overlap.
template <class T>
class RunSum {
 public:
  HWY_INLINE void add(std::size_t offset, const Group<T>& terms) {
    hn::Store(hn::Add(hn::Add(terms[0], terms[1]), hn::Add(terms[2], terms[3])), Tag<T>(),
              sums_.data() + offset / 4);
  }

  // After a call of add() for each group of four vectors in this many keys.
  HWY_INLINE double total(std::size_t keys) {
    const Tag<T> tag;
    const Tag<double> wide;
    const std::size_t lanes = hn::Lanes(tag);
    const std::size_t count = hwy::DivCeil(keys, 4 * lanes) * lanes;
    for (std::size_t spare = 0; spare < 3; ++spare)
      hn::Store(hn::Zero(tag), tag, sums_.data() + count + spare * lanes);
    const auto load = [&](std::size_t at) NUCERT_LAMBDA {
      if constexpr (sizeof(T) == sizeof(double)) {
        return hn::LoadU(wide, sums_.data() + at);
      } else {
        return hn::PromoteTo(wide, hn::LoadU(hn::Rebind<T, Tag<double>>(), sums_.data() + at));
      }
    };
    const std::size_t step = hn::Lanes(wide);
    auto sum = hn::Zero(wide);
    for (std::size_t at = 0; at < count; at += 4 * step) {
      sum = hn::Add(sum, hn::Add(hn::Add(load(at), load(at + step)),
                                 hn::Add(load(at + 2 * step), load(at + 3 * step))));
    }
    return hn::GetLane(hn::SumOfLanes(wide, sum));
  }

 private:
  alignas(64) std::array<T, kRun / 4 + 3 * kMostLanes<T>> sums_;
};

// Sums terms_of(group of keys, its position) over up to a run of keys.
template <class T, class Terms>
HWY_INLINE double sum_run(std::span<const T> keys, const Terms& terms_of) {
  RunSum<T> sum;
  for_each_group<4>(keys, -kInfinity<T>, [&](const T* at, std::size_t offset) NUCERT_LAMBDA {
    sum.add(offset, terms_of(load_group(at), offset));
  });
  return sum.total(keys.size());
}

template <class T, class Terms>
HWY_INLINE double sum_runs(std::span<const T> keys, const Terms& terms_of) {
  double sum = 0;
  for (std::size_t start = 0; start < keys.size(); start += kRun)
    sum += sum_run(slice(keys, start, kRun), terms_of);
  return sum;
}

// Counts lanes in a vector, which spares a trip to the scalar unit for each mask.
template <class T>
class LaneCount {
 public:
  HWY_INLINE LaneCount() : counts_(hn::Zero(Counts())) {}

  HWY_INLINE void add(hn::Mask<Tag<T>> lanes) {
    counts_ = hn::Sub(counts_, hn::BitCast(Counts(), hn::VecFromMask(Tag<T>(), lanes)));
  }

  HWY_INLINE std::size_t total() const { return hn::GetLane(hn::SumOfLanes(Counts(), counts_)); }

 private:
  using Counts = hn::RebindToUnsigned<Tag<T>>;

  hn::Vec<Counts> counts_;
};

template <class T>
double mass(std::span<const T> keys, const Weighing<T>& weighing) {
  if (weighing.kind == Weighing<T>::Kind::kCount) return static_cast<double>(keys.size());
  return with_weigher(weighing, [&](const auto& weigher) NUCERT_LAMBDA {
    return sum_runs(
        keys, [&](const Group<T>& group, std::size_t) NUCERT_LAMBDA { return weigher(group); });
  });
}

template <class T>
Portion portion_above(std::span<const T> keys, T bound, const Weighing<T>& weighing) {
  const Tag<T> tag;
  LaneCount<T> count;
  if (weighing.kind == Weighing<T>::Kind::kCount) {
    for_each_group<1>(keys, kNan<T>, [&](const T* at, std::size_t) NUCERT_LAMBDA {
      count.add(hn::Gt(hn::LoadU(tag, at), hn::Set(tag, bound)));
    });
    return {static_cast<double>(count.total()), count.total()};
  }
  const double sum = with_weigher(weighing, [&](const auto& weigher) NUCERT_LAMBDA {
    return sum_runs(keys, [&](const Group<T>& group, std::size_t) NUCERT_LAMBDA {
      const Group<T> weights = weigher(group);
      return group_of([&](std::size_t i) NUCERT_LAMBDA {
        const auto above = hn::Gt(group[i], hn::Set(tag, bound));
        count.add(above);
        return hn::IfThenElseZero(above, weights[i]);
      });
    });
  });
  return {sum, count.total()};
}

template <class T>
void weigh(std::span<const T> keys, const Weighing<T>& weighing, T* weights) {
  with_weigher(weighing, [&](const auto& weigher) NUCERT_LAMBDA {
    for_each_group<4>(keys, -kInfinity<T>, [&](const T* at, std::size_t offset) NUCERT_LAMBDA {
      const Group<T> group = weigher(load_group(at));
      NUCERT_UNROLL(4)
      for (std::size_t i = 0; i < 4; ++i)
        hn::StoreU(group[i], Tag<T>(), weights + offset + i * hn::Lanes(Tag<T>()));
    });
  });
}

template <class T>
Portion sample_at_most(std::span<const T> keys, const T* weights, T bound) {
  const Tag<T> tag;
  auto sum = hn::Zero(tag);
  LaneCount<T> count;
  const auto term = [&](std::size_t at) NUCERT_LAMBDA {
    const auto within = hn::Le(hn::LoadU(tag, keys.data() + at), hn::Set(tag, bound));
    count.add(within);
    return hn::IfThenElseZero(within, hn::LoadU(tag, weights + at));
  };
  for (std::size_t at = 0; at < keys.size(); at += 2 * hn::Lanes(tag))
    sum = hn::Add(sum, hn::Add(term(at), term(at + hn::Lanes(tag))));
  return {hn::GetLane(hn::SumOfLanes(tag, sum)), count.total()};
}

template <class T>
Split split(std::span<const T> keys, T low, T high, const Weighing<T>& weighing, T* out) {
  const Tag<T> tag;
  RunSum<T> above;
  RunSum<T> rest;
  LaneCount<T> count_above;
  std::array<std::uint64_t, kRun / 64> marks;
  prepare_marks<T>(keys.size(), marks.data());
  with_weigher(weighing, [&](const auto& weigher) NUCERT_LAMBDA {
    for_each_group<4>(keys, -kInfinity<T>, [&](const T* at, std::size_t offset) NUCERT_LAMBDA {
      const Group<T> group = load_group(at);
      const Group<T> weights = weigher(group);
      const auto is_above = group_of([&](std::size_t i) NUCERT_LAMBDA {
        const auto lanes = hn::Gt(group[i], hn::Set(tag, high));
        count_above.add(lanes);
        return lanes;
      });
      const auto is_inside = [&](std::size_t i) NUCERT_LAMBDA {
        return hn::AndNot(is_above[i], hn::Ge(group[i], hn::Set(tag, low)));
      };
      mark_group<T>(is_inside, offset, marks.data());
      above.add(offset, group_of([&](std::size_t i) NUCERT_LAMBDA {
                  return hn::IfThenElseZero(is_above[i], weights[i]);
                }));
      rest.add(offset, group_of([&](std::size_t i) NUCERT_LAMBDA {
                 return hn::IfThenZeroElse(is_above[i], weights[i]);
               }));
    });
  });
  return {{above.total(keys.size()), count_above.total()},
          rest.total(keys.size()),
          out == nullptr ? count_marks({marks.data(), block_count(keys.size()) * kBlockWords})
                         : copy_marked(keys, marks.data(), out)};
}

template <class T>
Portion mass_and_keep(std::span<const T> keys, const Weighing<T>& weighing, T edge, T* out,
                      std::uint64_t* marks) {
  Portion found{};
  // A run stays in the nearest cache from its weighing to its copying.
  for (std::size_t start = 0; start < keys.size(); start += kRun, marks += kRun / 64) {
    const std::span<const T> run = slice(keys, start, kRun);
    prepare_marks<T>(run.size(), marks);
    found.mass += with_weigher(weighing, [&](const auto& weigher) NUCERT_LAMBDA {
      return sum_run(run, [&](const Group<T>& group, std::size_t offset) NUCERT_LAMBDA {
        const auto is_kept = [&](std::size_t i) NUCERT_LAMBDA {
          return hn::Ge(group[i], hn::Set(Tag<T>(), edge));
        };
        mark_group<T>(is_kept, offset, marks);
        return weigher(group);
      });
    });
    found.count += copy_marked(run, marks, out + found.count);
  }
  return found;
}

}  // namespace nucert::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
