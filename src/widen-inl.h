// Turns keys into a wider type.
#if defined(NUCERT_WIDEN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NUCERT_WIDEN_INL_H
#undef NUCERT_WIDEN_INL_H
#else
#define NUCERT_WIDEN_INL_H
#endif

#include <algorithm>

#include <hwy/highway.h>

#include "src/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nucert::detail::HWY_NAMESPACE {

using Halves = hn::Rebind<std::uint16_t, Tag<float>>;
using Words = hn::RebindToUnsigned<Tag<float>>;

HWY_INLINE Vector<float> load_bfloat16(const std::uint16_t* at) {
  return hn::BitCast(Tag<float>(),
                     hn::ShiftLeft<16>(hn::PromoteTo(Words(), hn::LoadU(Halves(), at))));
}

HWY_INLINE Vector<float> load_float16(const std::uint16_t* at) {
  const Tag<float> tag;
  const auto half = hn::LoadU(Halves(), at);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && !defined(HWY_DISABLE_F16C)
  return hn::PromoteTo(tag, hn::BitCast(hn::Rebind<hwy::float16_t, Tag<float>>(), half));
#else
  // Without the instruction, Highway's own conversion loses infinities and NaN.
  const Words words;
  const auto word = hn::PromoteTo(words, half);
  const auto magnitude = hn::ShiftLeft<13>(hn::And(word, hn::Set(words, 0x7FFFU)));
  const auto normal = hn::BitCast(tag, hn::Add(magnitude, hn::Set(words, 112U << 23)));
  const auto subnormal = hn::Sub(hn::Add(normal, normal), hn::Set(tag, 0x1p-14F));
  const auto special = hn::BitCast(tag, hn::Or(magnitude, hn::Set(words, 0x7F800000U)));
  auto value = hn::IfThenElse(hn::Lt(normal, hn::Set(tag, 0x1p-14F)), subnormal, normal);
  value = hn::IfThenElse(hn::Ge(normal, hn::Set(tag, 0x1p16F)), special, value);
  const auto sign = hn::ShiftLeft<16>(hn::And(word, hn::Set(words, 0x8000U)));
  return hn::Or(value, hn::BitCast(tag, sign));
#endif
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
