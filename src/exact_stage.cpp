#include "src/exact_stage.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>

#include "src/big_exp.h"
#include "src/float_environment.h"
#include "src/test_switches.h"
#include "src/vector_stage.h"
#include "src/weighing.h"

namespace nucert::detail {
namespace {

using Keys = std::span<const double>;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Where rounding to the threshold begins: numerator / 2^shift, halfway to the double below.
struct Midpoint {
  explicit Midpoint(double threshold) {
    const double below = std::nextafter(threshold, 0.0);
    shift = 1 - std::ilogb(threshold - below);
    numerator = scaled(threshold, shift - 1) + scaled(below, shift - 1);
    complement = (BigInt(1) << shift) - numerator;
    tie_rounds_up = std::bit_cast<std::uint64_t>(threshold) % 2 == 0;
    // 1 - midpoint is at least 2^-54.
    smaller_side_bits = threshold > 0.5 ? 54 : 1 - std::ilogb(threshold);
  }

  BigInt numerator;
  BigInt complement;  // The numerator of 1 - midpoint.
  int shift;
  int smaller_side_bits;  // The midpoint and its complement are at least 2^-this.
  bool tie_rounds_up;
};

// Integer weights. A sum of them errs by at most 2^-good_bits of itself plus two units a token.
struct Weights {
  std::function<BigInt(Keys)> mass;
  std::optional<int> good_bits;  // Empty when the weights are exact.
  double least_key;              // A lower key weighs less than one unit, and may be left out.
  int unit_bits = 0;             // The top token weighs 2^this. Only the double-doubles say.
};

// The top token weighs about 1. With units this small, those that the longest row can lose are
// negligible beside either side of the comparison.
int unit_bits_for(int precision, const Midpoint& midpoint) {
  return precision + std::bit_width(2 * kMaxVocabulary) + midpoint.smaller_side_bits;
}

// 0.7 is above ln 2, by far more than these operations can round; the step covers the last of them.
double least_logit(const Candidates<double>& candidates, int unit_bits) {
  const double least = candidates.top - candidates.temperature * (0.7 * unit_bits);
  return std::max(std::nextafter(least, -kInfinity), std::numeric_limits<double>::lowest());
}

// The sum of weigh(key), which is called once for each run of equal keys.
template <class Weigh>
BigInt sum_of_runs(Keys keys, double least_key, double top, const Weigh& weigh) {
  BigInt sum = 0;
  for (auto run = keys.begin(); run != keys.end();) {
    const double key = *run;
    require_unchanged(key <= top);
    const auto end = std::find_if(run + 1, keys.end(), [&](double other) { return other != key; });
    if (key >= least_key) sum += end - run == 1 ? weigh(key) : weigh(key) * (end - run);
    run = end;
  }
  return sum;
}

// The largest probability may be as small as 2^-25.
int unit_bits_for(int precision, const Midpoint& midpoint, Input input) {
  return unit_bits_for(precision, midpoint) + (input == Input::kLogits ? 0 : 25);
}

double least_key(const Candidates<double>& candidates, int unit_bits) {
  return candidates.input == Input::kLogits ? least_logit(candidates, unit_bits)
                                            : std::numeric_limits<double>::denorm_min();
}

// The float64 stage subtracts a prefix from the total, and so cannot see a rest that is tiny. Here
// the rest is summed by itself, and the same weights are enough.
std::optional<Weights> float64_weights(const Candidates<double>& candidates,
                                       const Midpoint& midpoint) {
  const std::optional<Weighing<double>> weighing = weighing_for(candidates);
  if (!weighing) return std::nullopt;
  const int unit_bits = unit_bits_for(kFloat64MassBits, midpoint, candidates.input);
  // The clamp is far under one unit, since the threshold is not tiny.
  const auto mass = [weighing = *weighing, unit_bits](Keys keys) {
    return scaled(kernels<double>().mass(keys, weighing), unit_bits);
  };
  return Weights{
      mass, ignored_bound == Bound::kFloat64Rest ? std::nullopt : std::optional(kFloat64MassBits),
      least_key(candidates, unit_bits)};
}

// Nothing if the temperature is too extreme for the kernel.
std::optional<Weights> double_double_weights(const Candidates<double>& candidates,
                                             const Midpoint& midpoint) {
  const bool logits = candidates.input == Input::kLogits;
  const double temperature = logits ? candidates.temperature : 1;
  if (std::abs(std::ilogb(temperature)) > PreciseWeighing::kWidestTemperatureBits)
    return std::nullopt;
  const double rate = 1 / temperature;
  const PreciseWeighing weighing{logits,
                                 candidates.top,
                                 {rate, std::fma(-rate, temperature, 1) / temperature},
                                 &powers_of_two()};
  const int unit_bits = unit_bits_for(kDoubleDoubleBits, midpoint, candidates.input);
  static_assert(kDoubleDoubleBits + 26 + 1075 < -PreciseWeighing::kLeastExponent,
                "a weight that the kernel drops must be under one unit");
  const auto mass = [weighing, shift = unit_bits - PreciseWeighing::kScaleBits](Keys keys) {
    BigInt sum = 0;
    for (std::size_t start = 0; start < keys.size(); start += kRun) {
      const DoubleDouble run = kernel_set().precise_mass(
          keys.subspan(start, std::min(kRun, keys.size() - start)), weighing);
      sum += scaled(run.high, shift) + scaled(run.low, shift);
    }
    return sum;
  };
  return Weights{
      mass, ignored_bound == Bound::kDoubleDouble ? std::nullopt : std::optional(kDoubleDoubleBits),
      least_key(candidates, unit_bits), unit_bits};
}

Weights exact_probabilities(const Candidates<double>& candidates, WorkMeter& meter) {
  meter.require_room(candidates.keys.size());
  double least = candidates.top;
  for (const double key : candidates.keys) least = key > 0 ? std::min(least, key) : least;
  const auto weigh = [unit_bits = 52 - std::ilogb(least), &meter](double key) {
    meter.spend(1);
    return scaled(key, unit_bits);
  };
  return {[=, top = candidates.top](Keys keys) { return sum_of_runs(keys, least, top, weigh); },
          std::nullopt, least};
}

Weights big_exponentials(const Candidates<double>& candidates, const Midpoint& midpoint,
                         std::size_t attempt, WorkMeter& meter) {
  const int unit_bits = unit_bits_for(kPrecisions[attempt], midpoint);
  const double least = least_logit(candidates, unit_bits);
  const auto weighed =
      std::ranges::count_if(candidates.keys, [&](double key) { return key >= least; });
  meter.require_room(static_cast<std::uint64_t>(weighed) * kWorkOfOneWeight[attempt]);
  const auto weigh = [exp = BigExp(attempt, candidates.top, candidates.temperature, unit_bits),
                      attempt, &meter](double key) {
    meter.spend(kWorkOfOneWeight[attempt]);
    return exp.weight(key);
  };
  return {[=, top = candidates.top](Keys keys) { return sum_of_runs(keys, least, top, weigh); },
          ignored_bound == Bound::kBigIntegers
              ? std::nullopt
              : std::optional(kPrecisions[attempt] - BigExp::kLostBits),
          least};
}

// Narrows a range of the scan that holds the crossing. Each call gives nothing if the weights are
// too rough to tell.
class Search {
 public:
  Search(const Candidates<double>& candidates, const Weights& weights, const Midpoint& midpoint,
         std::span<Scratch<double>, 2> buffers)
      : candidates_(candidates),
        weights_(weights),
        midpoint_(midpoint),
        buffers_(buffers),
        lost_units_(2 * candidates.keys.size() + 1) {}

  // Counts other tokens, which follow all the candidates. False if the crossing may be among them.
  bool add_tail(Tail tail) {
    after_ = scaled(tail.mass, weights_.unit_bits);
    lost_units_ += scaled(tail.error, weights_.unit_bits) + 2;
    return reaches(weights_.mass(candidates_.keys), after_).value_or(false);
  }

  std::optional<Crossing> in_id_order(std::optional<Crossing> guess) {
    Keys range = candidates_.keys;
    std::size_t start = guess ? guess->position - std::min(guess->position, kBlock) : 0;
    std::size_t end = guess ? std::min(guess->position + kBlock, range.size()) : range.size() / 2;
    for (; range.size() > 1; start = 0, end = range.size() / 2) {
      range = choose({range.first(start), range.subspan(start, end - start), range.subspan(end)});
    }
    if (range.empty()) return std::nullopt;
    return Crossing{.position = static_cast<std::size_t>(range.data() - candidates_.keys.data())};
  }

  std::optional<Crossing> in_rank_order(std::optional<Crossing> guess) {
    // The guess came from float64 sums, so a weight within 0.1% of its own is a wide margin.
    const double key = guess ? std::max(guess->key, weights_.least_key) : candidates_.top;
    const double reach =
        (candidates_.input == Input::kLogits ? candidates_.temperature : key) / 1024;
    Keys range =
        choose(divide(candidates_.keys, key - reach, std::min(key + reach, candidates_.top), 0));
    for (std::size_t buffer = 1; !range.empty() && !all_equal(range); buffer = 1 - buffer)
      range = choose(halve(range, buffer));
    if (range.empty()) return std::nullopt;

    const BigInt weight = weights_.mass(range.first(1));
    std::size_t least = 1;
    for (std::size_t most = range.size(); least < most;) {
      const std::size_t middle = (least + most) / 2;
      const auto enough =
          reaches(before_ + weight * middle, after_ + weight * (range.size() - middle));
      if (!enough) return std::nullopt;
      (*enough ? most : least) = *enough ? middle : middle + 1;
    }
    return Crossing{.key = range.front(), .nth = least};
  }

 private:
  // They follow each other in the scan. Within a piece of the ranking, keys are in no order.
  using Pieces = std::array<Keys, 3>;

  static bool all_equal(Keys keys) {
    return keys.front() == keys.back() &&
           kernels<double>().count_equal(keys, keys.front()) == keys.size();
  }

  BigInt mass_of(Keys keys) const {
    if (keys.empty()) return 0;
    return all_equal(keys) ? weights_.mass(keys.first(1)) * keys.size() : weights_.mass(keys);
  }

  // With A the mass of a prefix and B the rest, the prefix reaches the midpoint m if
  // (1 - m) A > m B. A and B are summed apart, so each is precise even if it is a tiny share.
  std::optional<bool> reaches(const BigInt& prefix, const BigInt& rest) const {
    const BigInt left = prefix * midpoint_.complement;
    const BigInt right = rest * midpoint_.numerator;
    // Each side errs as its sum does, and m is below 1. Doubled for second order.
    if (weights_.good_bits && abs(left - right) <= 2 * (((left + right) >> *weights_.good_bits) +
                                                        (lost_units_ << midpoint_.shift)))
      return std::nullopt;
    return left > right || (left == right && midpoint_.tie_rounds_up);
  }

  // The piece that holds the crossing, or an empty one.
  Keys choose(const Pieces& pieces) {
    const std::array masses = {mass_of(pieces[0]), mass_of(pieces[1]), mass_of(pieces[2])};
    BigInt behind = masses[1] + masses[2];
    for (std::size_t piece = 0; piece < 2; behind -= masses[++piece]) {
      const std::optional<bool> enough = reaches(before_ + masses[piece], after_ + behind);
      if (!enough) return {};
      if (*enough) {
        after_ += behind;
        return pieces[piece];
      }
      before_ += masses[piece];
    }
    return pieces[2];
  }

  // The keys above, in and below [low, high], without those that weigh nothing.
  Pieces divide(Keys keys, double low, double high, std::size_t buffer) const {
    // Each pass may find all of the keys, whatever the passes before it found.
    double* const out = buffers_[buffer].reserve(2 * candidates_.keys.size());
    std::size_t count = 0;
    const auto piece = [&](double from, double to) {
      const double least = std::max(from, weights_.least_key);
      const Keys found(out + count,
                       kernels<double>().gather(keys, nullptr, least, to, out + count));
      count += found.size();
      require_unchanged(count <= keys.size());
      return found;
    };
    return {piece(std::nextafter(high, kInfinity), kInfinity), piece(low, high),
            piece(-kInfinity, std::nextafter(low, -kInfinity))};
  }

  // Leaves at most two thirds on either side of one value, which bounds the work of the search.
  Pieces halve(Keys keys, std::size_t buffer) const {
    const auto about_median_of = [&](std::size_t count) {
      double* const some = buffers_[buffer].reserve(count);
      for (std::size_t i = 0; i < count; ++i) some[i] = keys[i * (keys.size() / count)];
      require_unchanged(without_nan<double>({some, count}).size() == count);
      std::nth_element(some, some + count / 2, some + count);
      const double median = some[count / 2];
      return divide(keys, median, median, buffer);
    };
    const Pieces pieces = about_median_of(std::min<std::size_t>(keys.size(), 127));
    const bool is_even = 3 * std::max(pieces[0].size(), pieces[2].size()) <= 2 * keys.size();
    return is_even ? pieces : about_median_of(keys.size());
  }

  const Candidates<double>& candidates_;
  const Weights& weights_;
  const Midpoint& midpoint_;
  std::span<Scratch<double>, 2> buffers_;
  BigInt lost_units_;
  BigInt before_ = 0;
  BigInt after_ = 0;
};

}  // namespace

std::optional<Crossing> ExactStage::answer_from_head(const Candidates<double>& head, Tail tail,
                                                     double threshold) {
  const Midpoint midpoint(threshold);
  const std::optional<Weights> weights = double_double_weights(head, midpoint);
  if (!weights) return std::nullopt;
  if (ignored_bound == Bound::kFaintTail) tail.error = 0;
  Search search(head, *weights, midpoint, buffers_);
  return search.add_tail(tail) ? search.in_rank_order(std::nullopt) : std::nullopt;
}

ExactAnswer ExactStage::answer(const Candidates<double>& candidates, Question question,
                               std::optional<Crossing> guess) {
  const Midpoint midpoint(question.threshold);
  const auto attempt_with = [&](const Weights& weights) {
    Search search(candidates, weights, midpoint, buffers_);
    return question.order == Scan::kId ? search.in_id_order(guess) : search.in_rank_order(guess);
  };
  // Further from 1, these would seldom decide what the float64 stage could not.
  if (question.threshold > 1 - 0x1p-12) {
    const std::optional<Weights> weights = float64_weights(candidates, midpoint);
    if (const auto crossing = weights ? attempt_with(*weights) : std::nullopt)
      return {*crossing, kFloat64MassBits};
  }
  if (const std::optional<Weights> weights = double_double_weights(candidates, midpoint)) {
    if (const auto crossing = attempt_with(*weights)) return {*crossing, kDoubleDoubleBits};
  }
  if (candidates.input == Input::kProbabilities) {
    if (const auto crossing = attempt_with(exact_probabilities(candidates, meter_)))
      return {*crossing, 0};
  }
  // Sums of exponentials never equal a midpoint (docs/contract.md), so more bits always help.
  for (std::size_t attempt = 0; attempt < kPrecisions.size(); ++attempt) {
    if (const auto crossing = attempt_with(big_exponentials(candidates, midpoint, attempt, meter_)))
      return {*crossing, kPrecisions[attempt]};
  }
  throw PrecisionLimit(
      "a cumulative probability is within 2^-2000 of the rounding midpoint that decides it");
}

// The exponential of a non-zero rational is irrational, so more bits always help.
ExactRatio ExactStage::compare_ratio(double key, double top, double temperature, double threshold) {
  const Midpoint midpoint(threshold);
  for (std::size_t attempt = 0; attempt < kPrecisions.size(); ++attempt) {
    meter_.spend(kWorkOfOneWeight[attempt]);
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
