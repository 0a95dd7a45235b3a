#include "src/exact_stage.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <vector>

#include "src/big_exp.h"
#include "src/float_environment.h"

namespace nucert::detail {
namespace {

// Where rounding to the threshold begins: numerator / 2^shift, halfway to the double below.
struct Midpoint {
  explicit Midpoint(double threshold) {
    const double below = std::nextafter(threshold, 0.0);
    shift = 1 - std::ilogb(threshold - below);
    numerator = scaled(threshold, shift - 1) + scaled(below, shift - 1);
    tie_rounds_up = std::bit_cast<std::uint64_t>(threshold) % 2 == 0;
  }

  BigInt numerator;
  int shift;
  bool tie_rounds_up;
};

// Integer weights. A sum of them errs by at most 2^-good_bits of itself plus one unit a token.
struct Weights {
  std::function<BigInt(double)> of;
  std::optional<int> good_bits;  // Empty when the weights are exact.

  BigInt mass(std::span<const double> keys) const {
    BigInt sum = 0;
    for (auto run = keys.begin(); run != keys.end();) {
      const auto end = std::find_if(run, keys.end(), [&](double key) { return key != *run; });
      sum += end - run == 1 ? of(*run) : of(*run) * (end - run);
      run = end;
    }
    return sum;
  }
};

// The index, in scan order, of the crossing; or nothing if the weights are too rough to tell.
// Halving puts each half of the ranking in place without sorting it, so keys is reordered.
std::optional<std::size_t> find_crossing(std::span<double> keys, Scan order, const Weights& weights,
                                         const Midpoint& midpoint) {
  const auto first_half = [&](std::span<double> range) {
    const std::span<double> half = range.first(range.size() / 2);
    if (order == Scan::kRank) {
      std::nth_element(range.data(), range.data() + half.size(), range.data() + range.size(),
                       std::greater<>());
    }
    return half;
  };
  std::span<double> range = keys;
  std::span<double> half = first_half(range);
  BigInt half_mass = weights.mass(half);
  const BigInt total = half_mass + weights.mass(range.subspan(half.size()));
  const BigInt target = total * midpoint.numerator;

  BigInt before = 0;
  while (range.size() > 1) {
    const BigInt prefix = (before + half_mass) << midpoint.shift;
    if (weights.good_bits && exact_stage_uses_error_bound) {
      // Each side errs as its sum does, and the midpoint is below 1. Doubled for second order.
      const BigInt units = BigInt(2 * keys.size() + 1) << midpoint.shift;
      if (abs(prefix - target) <= 2 * (((prefix + target) >> *weights.good_bits) + units))
        return std::nullopt;
    }
    if (prefix > target || (prefix == target && midpoint.tie_rounds_up)) {
      range = half;
    } else {
      before += half_mass;
      range = range.subspan(half.size());
    }
    half = first_half(range);
    half_mass = weights.mass(half);
  }
  return static_cast<std::size_t>(range.data() - keys.data());
}

Crossing crossing_at(std::size_t index, std::span<const double> scanned,
                     const Candidates<double>& candidates, Scan order) {
  if (order == Scan::kRank) {
    const double key = scanned[index];
    const auto earlier_ties = std::count(scanned.data(), scanned.data() + index, key);
    return {.key = key, .nth = static_cast<std::size_t>(earlier_ties) + 1};
  }
  std::size_t position = 0;
  while (candidates.keys[position] == candidates.mask() || index-- > 0) ++position;
  return {.position = position};
}

}  // namespace

ExactAnswer answer_exactly(const Candidates<double>& candidates, Question question) {
  std::vector<double> keys;
  keys.reserve(candidates.keys.size());
  std::remove_copy(candidates.keys.begin(), candidates.keys.end(), std::back_inserter(keys),
                   candidates.mask());
  const Midpoint midpoint(question.threshold);

  if (candidates.input == Input::kProbabilities) {
    const int unit_bits = 52 - std::ilogb(*std::min_element(keys.begin(), keys.end()));
    const Weights weights{[&](double key) { return scaled(key, unit_bits); }, std::nullopt};
    if (const auto index = find_crossing(keys, question.order, weights, midpoint)) {
      return {crossing_at(*index, keys, candidates, question.order), 0};
    }
  }
  // Sums of exponentials never equal a midpoint (docs/contract.md), so more bits always help.
  for (std::size_t attempt = 0; attempt < kPrecisions.size(); ++attempt) {
    // The top token weighs 1, so 2^24 lost units of this size are negligible beside the target.
    const int unit_bits = kPrecisions[attempt] + 24 - std::ilogb(question.threshold);
    const BigExp exp(attempt, candidates.top, candidates.temperature, unit_bits);
    const Weights weights{[&](double key) { return exp.weight(key); },
                          kPrecisions[attempt] - BigExp::kLostBits};
    if (const auto index = find_crossing(keys, question.order, weights, midpoint)) {
      return {crossing_at(*index, keys, candidates, question.order), kPrecisions[attempt]};
    }
  }
  throw PrecisionLimit(
      "a cumulative probability is within 2^-2000 of the rounding midpoint that decides it");
}

// The exponential of a non-zero rational is irrational, so more bits always help.
ExactRatio compare_ratio_exactly(double key, double top, double temperature, double threshold) {
  const Midpoint midpoint(threshold);
  for (std::size_t attempt = 0; attempt < kPrecisions.size(); ++attempt) {
    const int bits = kPrecisions[attempt];
    const BigInt weight = BigExp(attempt, top, temperature, midpoint.shift + bits).weight(key);
    const BigInt target = midpoint.numerator << bits;
    // The weight's own error bound, doubled for second order.
    if (abs(weight - target) > 2 * ((weight >> (bits - BigExp::kLostBits)) + 2))
      return {weight > target, bits};
  }
  throw PrecisionLimit("a ratio is within 2^-2000 of the rounding midpoint that decides min_p");
}

}  // namespace nucert::detail
