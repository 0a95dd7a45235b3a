// How the vector stages weigh a row's keys, and by how much such a weight can be off.
#pragma once

#include <cmath>
#include <numbers>
#include <optional>

#include "src/candidates.h"
#include "src/weight_bounds.h"

namespace nucert::detail {

// The top then weighs 1. Nothing if the temperature is too extreme for T.
template <class T>
std::optional<Weighing<T>> weighing_for(const Candidates<T>& candidates) {
  using Kind = typename Weighing<T>::Kind;
  if (candidates.input == Input::kProbabilities) return Weighing<T>{Kind::kIdentity};
  // Inside this range the scale is a normal number, and a difference of keys that overflows has
  // an exponent far below kLeastExponent, as the kernel takes it to have.
  constexpr double kWidest = sizeof(T) == sizeof(float) ? 0x1p100 : 0x1p1000;
  const double scale = std::numbers::log2e / candidates.temperature;
  if (scale > kWidest || scale < 1 / kWidest) return std::nullopt;
  return Weighing<T>{Kind::kExponential, candidates.top, static_cast<T>(scale)};
}

template <class T>
bool can_weigh_from_zero() {
  return sizeof(T) == sizeof(float) && kernel_set().fuses_multiply_add;
}

// The same weights times a factor in (1/2, 1]. Where it can, it has an origin of 0, which is both
// quicker and more precise.
template <class T>
Weighing<T> sharpened(const Weighing<T>& from_top) {
  const double octaves = std::ceil(double{from_top.origin} * from_top.scale);  // Exact for floats.
  if (!can_weigh_from_zero<T>() || std::abs(octaves) > kMostOctaves) return from_top;
  return {from_top.kind, 0, from_top.scale, static_cast<T>(octaves)};
}

// An unclamped weight w errs by at most w * (of_power + of_exponent * ln(1 / w)).
struct WeightError {
  double of_power;
  double of_exponent;
};

template <class T>
WeightError weight_error_of(const Weighing<T>& weighing, double temperature) {
  if (weighing.kind != Weighing<T>::Kind::kExponential) return {0, 0};
  if (can_weigh_from_zero<T>() && weighing.origin == 0)
    return {1.01 * Exp2<T>::kError + kFractionError, scale_error<T>(temperature)};
  return {1.01 * Exp2<T>::kError, exponent_error<T>(temperature)};
}

}  // namespace nucert::detail
