#include "bench/plain_loops.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/plain_loops.cpp"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace nucert::bench::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<float, 16>;

float maximum(std::span<const float> logits) {
  const Tag tag;
  const std::size_t lanes = hn::Lanes(tag);
  auto a = hn::Set(tag, -INFINITY);
  auto b = a;
  auto c = a;
  auto d = a;
  std::size_t id = 0;
  for (; id + 4 * lanes <= logits.size(); id += 4 * lanes) {
    const float* const at = logits.data() + id;
    // A page ahead, since a CPU's own prefetcher stops at each. This saves a fifth from memory.
    const float* const ahead = logits.data() + std::min(id + 1024, logits.size() - 4 * lanes);
#pragma GCC unroll 4
    for (std::size_t line = 0; line < 4 * lanes; line += 16) hwy::Prefetch(ahead + line);
    a = hn::Max(a, hn::LoadU(tag, at));
    b = hn::Max(b, hn::LoadU(tag, at + lanes));
    c = hn::Max(c, hn::LoadU(tag, at + 2 * lanes));
    d = hn::Max(d, hn::LoadU(tag, at + 3 * lanes));
  }
  float top = hn::GetLane(hn::MaxOfLanes(tag, hn::Max(hn::Max(a, b), hn::Max(c, d))));
  for (; id < logits.size(); ++id) top = std::max(top, logits[id]);
  return top;
}

void block_maxima(std::span<const float> logits, std::size_t block, float* maxima) {
  const Tag tag;
  const std::size_t lanes = hn::Lanes(tag);
  std::size_t start = 0;
  for (; start + block <= logits.size(); start += block) {
    const float* const ahead = logits.data() + std::min(start + 1024, logits.size() - block);
    for (std::size_t line = 0; line < block; line += 16) hwy::Prefetch(ahead + line);
    auto even = hn::Set(tag, -INFINITY);
    auto odd = even;
    for (std::size_t id = start; id < start + block; id += 2 * lanes) {
      even = hn::Max(even, hn::LoadU(tag, logits.data() + id));
      odd = hn::Max(odd, hn::LoadU(tag, logits.data() + id + lanes));
    }
    *maxima++ = hn::GetLane(hn::MaxOfLanes(tag, hn::Max(even, odd)));
  }
  if (start < logits.size()) *maxima = std::ranges::max(logits.subspan(start));
}

// 2^n times a polynomial of degree 5 in the rest, as in Cephes, but with one fused range reduction.
HWY_INLINE hn::Vec<Tag> exp_below(hn::Vec<Tag> logits, float top) {
  const Tag tag;
  const hn::RebindToUnsigned<Tag> bits;
  constexpr float kLog2e = std::numbers::log2e_v<float>;
  const auto rounder = hn::Set(tag, 0x3p22F);
  const auto x = hn::Max(hn::MulAdd(logits, hn::Set(tag, kLog2e), hn::Set(tag, -top * kLog2e)),
                         hn::Set(tag, -120.0F));
  const auto shifted = hn::Add(x, rounder);
  const auto rest = hn::Sub(x, hn::Sub(shifted, rounder));
  auto power = hn::MulAdd(hn::Set(tag, 1.326473e-3F), rest, hn::Set(tag, 9.671513e-3F));
  power = hn::MulAdd(power, rest, hn::Set(tag, 5.550734e-2F));
  power = hn::MulAdd(power, rest, hn::Set(tag, 0.2402224F));
  power = hn::MulAdd(power, rest, hn::Set(tag, 0.6931470F));
  power = hn::MulAdd(power, rest, hn::Set(tag, 1.0F));
  return hn::BitCast(
      tag, hn::Add(hn::BitCast(bits, power), hn::ShiftLeft<23>(hn::BitCast(bits, shifted))));
}

template <bool kWrite>
HWY_INLINE float sum_with(std::span<const float> logits, float top, float* weights) {
  const Tag tag;
  const std::size_t lanes = hn::Lanes(tag);
  const auto term = [&](std::size_t id) HWY_ATTR __attribute__((always_inline)) {
    const auto weight = exp_below(hn::LoadU(tag, logits.data() + id), top);
    if constexpr (kWrite) hn::StoreU(weight, tag, weights + id);
    return weight;
  };
  auto even = hn::Zero(tag);
  auto odd = hn::Zero(tag);
  std::size_t id = 0;
  for (; id + 4 * lanes <= logits.size(); id += 4 * lanes) {
    even = hn::Add(even, hn::Add(term(id), term(id + lanes)));
    odd = hn::Add(odd, hn::Add(term(id + 2 * lanes), term(id + 3 * lanes)));
  }
  float sum = hn::GetLane(hn::SumOfLanes(tag, hn::Add(even, odd)));
  for (; id < logits.size(); ++id) {
    const float weight = std::exp(logits[id] - top);
    if constexpr (kWrite) weights[id] = weight;
    sum += weight;
  }
  return sum;
}

float sum_of_exp(std::span<const float> logits, float top, float* weights) {
  return weights == nullptr ? sum_with<false>(logits, top, weights)
                            : sum_with<true>(logits, top, weights);
}

std::size_t pack_heavy(std::span<const float> weights, float least, std::uint64_t* packed) {
  const Tag tag;
  std::size_t count = 0;
  const auto pack = [&](std::size_t id) {
    packed[count++] = std::uint64_t{std::bit_cast<std::uint32_t>(weights[id])} << 32 | id;
  };
  // One branch for each 64 tokens that are all light.
  std::size_t start = 0;
  for (; start + 64 <= weights.size(); start += 64) {
    std::uint64_t heavy = 0;
#pragma GCC unroll 8
    for (std::size_t offset = 0; offset < 64; offset += hn::Lanes(tag)) {
      std::array<std::uint8_t, 8> bytes{};
      const auto vector = hn::LoadU(tag, weights.data() + start + offset);
      hn::StoreMaskBits(tag, hn::Ge(vector, hn::Set(tag, least)), bytes.data());
      heavy |= (bytes[0] | std::uint64_t{bytes[1]} << 8) << offset;
    }
    for (; heavy != 0; heavy &= heavy - 1)
      pack(start + static_cast<std::size_t>(std::countr_zero(heavy)));
  }
  for (; start < weights.size(); ++start) {
    if (weights[start] >= least) pack(start);
  }
  return count;
}

}  // namespace nucert::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nucert::bench {

HWY_EXPORT(maximum);
HWY_EXPORT(block_maxima);
HWY_EXPORT(sum_of_exp);
HWY_EXPORT(pack_heavy);

float maximum(std::span<const float> logits) { return HWY_DYNAMIC_DISPATCH(maximum)(logits); }

void block_maxima(std::span<const float> logits, std::size_t block, float* maxima) {
  HWY_DYNAMIC_DISPATCH(block_maxima)(logits, block, maxima);
}

float sum_of_exp(std::span<const float> logits, float top, float* weights) {
  return HWY_DYNAMIC_DISPATCH(sum_of_exp)(logits, top, weights);
}

std::size_t pack_heavy(std::span<const float> weights, float least, std::uint64_t* packed) {
  return HWY_DYNAMIC_DISPATCH(pack_heavy)(weights, least, packed);
}

}  // namespace nucert::bench
#endif
