// The double-double kernel. Its error bound, kDoubleDoubleBits, is derived in weight_bounds.h.
// kernels.cpp includes this once for each vector target.
#if defined(NUCERT_PRECISE_MASS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NUCERT_PRECISE_MASS_INL_H
#undef NUCERT_PRECISE_MASS_INL_H
#else
#define NUCERT_PRECISE_MASS_INL_H
#endif

#include <array>
#include <numbers>

#include <hwy/highway.h>

#include "src/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nucert::detail::HWY_NAMESPACE {

using Doubles = Vector<double>;

// Each lane holds the number high + low.
struct Pairs {
  Doubles high;
  Doubles low;
};

HWY_INLINE Doubles all(double value) { return hn::Set(Tag<double>(), value); }

// Knuth's two-sum, which is exact.
HWY_INLINE Pairs exact_sum(Doubles a, Doubles b) {
  const Doubles sum = hn::Add(a, b);
  const Doubles b_part = hn::Sub(sum, a);
  return {sum, hn::Add(hn::Sub(a, hn::Sub(sum, b_part)), hn::Sub(b, b_part))};
}

// The same where the first is the larger.
HWY_INLINE Pairs exact_ordered_sum(Doubles larger, Doubles smaller) {
  const Doubles sum = hn::Add(larger, smaller);
  return {sum, hn::Sub(smaller, hn::Sub(sum, larger))};
}

HWY_INLINE Pairs exact_product(Doubles a, Doubles b) {
  const Doubles product = hn::Mul(a, b);
#if HWY_NATIVE_FMA
  return {product, hn::MulSub(a, b, product)};
#else
  // Dekker's product: halves of 26 bits multiply exactly.
  const auto halves = [](Doubles value) NUCERT_LAMBDA {
    const Doubles shifted = hn::Mul(value, all(0x1p27 + 1));
    const Doubles high = hn::Sub(shifted, hn::Sub(shifted, value));
    return Pairs{high, hn::Sub(value, high)};
  };
  const Pairs x = halves(a);
  const Pairs y = halves(b);
  const Doubles error = hn::MulAdd(x.high, y.low, hn::MulSub(x.high, y.high, product));
  return {product, hn::MulAdd(x.low, y.low, hn::MulAdd(x.low, y.high, error))};
#endif
}

// exp(t) = 2^(k / 256) exp(x), where t = (key - top) / temperature and |x| <= ln(2) / 512.
HWY_INLINE Pairs precise_exponential(Doubles keys, const PreciseWeighing& weighing) {
  const Tag<double> tag;
  const hn::RebindToSigned<Tag<double>> integers;
  // ln(2) / 256 in two parts. The first has 32 bits, so its product with k is exact.
  constexpr double kStepHigh = 0x1.62e42feep-9;
  constexpr double kStepLow = 0x1.a39ef35793c76p-41;
  const Doubles least = all(PreciseWeighing::kLeastExponent * std::numbers::ln2);
  const Doubles rounder = all(0x3p51);

  const Pairs difference = exact_sum(keys, all(-weighing.top));
  const Pairs t = exact_product(difference.high, all(weighing.rate.high));
  const Doubles t_low = hn::MulAdd(difference.high, all(weighing.rate.low),
                                   hn::MulAdd(difference.low, all(weighing.rate.high), t.low));
  // The other lanes, masks among them, compute nonsense that is dropped at the end.
  const auto weighs = hn::Gt(t.high, least);

  const Doubles shifted = hn::MulAdd(t.high, all(256 * std::numbers::log2e), rounder);
  const Doubles k = hn::Sub(shifted, rounder);
  const Pairs x =
      exact_sum(hn::NegMulAdd(k, all(kStepHigh), t.high), hn::NegMulAdd(k, all(kStepLow), t_low));
  Doubles series = hn::MulAdd(all(1.0 / 720), x.high, all(1.0 / 120));
  series = hn::MulAdd(series, x.high, all(1.0 / 24));
  series = hn::MulAdd(series, x.high, all(1.0 / 6));
  series = hn::MulAdd(series, x.high, all(0.5));
  const Doubles rest = hn::MulAdd(hn::Mul(x.high, x.high), series, x.low);  // exp(x) - 1 - x.high

  const auto k_bits = hn::BitCast(integers, shifted);
  const auto index = hn::And(k_bits, hn::Set(integers, 255));
  const Doubles power = hn::GatherIndex(tag, weighing.powers->high.data(), index);
  const Doubles power_low = hn::GatherIndex(tag, weighing.powers->low.data(), index);
  const Pairs linear = exact_product(power, x.high);
  const Doubles small =
      hn::MulAdd(power, rest, hn::MulAdd(power_low, x.high, hn::Add(power_low, linear.low)));
  const Pairs first = exact_ordered_sum(power, linear.high);
  const Pairs whole = exact_ordered_sum(first.high, small);

  // The bits of k above the index, moved to the exponent's place.
  const auto exponent =
      hn::Add(hn::ShiftLeft<44>(hn::Sub(k_bits, index)),
              hn::Set(integers, std::int64_t{1023 + PreciseWeighing::kScaleBits} << 52));
  const Doubles scale = hn::IfThenElseZero(weighs, hn::BitCast(tag, exponent));
  return {hn::IfThenElseZero(weighs, hn::Mul(whole.high, scale)),
          hn::IfThenElseZero(weighs, hn::Mul(hn::Add(first.low, whole.low), scale))};
}

inline DoubleDouble precise_mass(std::span<const double> keys, const PreciseWeighing& weighing) {
  const Tag<double> tag;
  Pairs sum{hn::Zero(tag), hn::Zero(tag)};
  const auto add = [&](const Pairs& term) NUCERT_LAMBDA {
    const Pairs highs = exact_sum(sum.high, term.high);
    sum = {highs.high, hn::Add(sum.low, hn::Add(highs.low, term.low))};
  };
  if (weighing.exponential) {
    for_each_group<1>(keys, -kInfinity<double>, [&](const double* at, std::size_t) NUCERT_LAMBDA {
      add(precise_exponential(hn::LoadU(tag, at), weighing));
    });
  } else {
    const Doubles scale = all(std::ldexp(1.0, PreciseWeighing::kScaleBits));
    for_each_group<1>(keys, 0.0, [&](const double* at, std::size_t) NUCERT_LAMBDA {
      add({hn::Mul(hn::LoadU(tag, at), scale), hn::Zero(tag)});
    });
  }
  // Each lane in turn is added to all of them, so every lane ends with the whole sum.
  std::array<double, kMostLanes<double>> highs;
  std::array<double, kMostLanes<double>> lows;
  hn::StoreU(sum.high, tag, highs.data());
  hn::StoreU(sum.low, tag, lows.data());
  sum = {hn::Zero(tag), hn::Zero(tag)};
  for (std::size_t lane = 0; lane < hn::Lanes(tag); ++lane)
    add({all(highs[lane]), all(lows[lane])});
  return {hn::GetLane(sum.high), hn::GetLane(sum.low)};
}

}  // namespace nucert::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
