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

}  // namespace nucert::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
