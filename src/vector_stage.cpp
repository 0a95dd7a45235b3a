#include "src/vector_stage.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <type_traits>

#include "src/float_environment.h"
#include "src/weight_bounds.h"

namespace nucert::detail {
namespace {

// Compares prefixes of the candidates with the threshold, allowing for every rounding error.
//
// With A the prefix's true mass and B the rest, round(A / (A + B)) >= threshold when
// (1 - m) A - m B > 0, where m is the midpoint between the threshold and the double below it.
template <class T>
class Comparison {
 public:
  Comparison(std::size_t tokens, Input input, double total, double threshold)
      : tokens_(tokens),
        exact_weights_(input == Input::kProbabilities),
        total_(total),
        threshold_(threshold) {}

  bool surely_reaches(double prefix) const { return prefix - threshold_ * total_ > margin(prefix); }

  // Only an empty prefix, or one of zero probabilities, has a computed mass of 0.
  bool surely_falls_short(double prefix) const {
    return prefix == 0 || threshold_ * total_ - prefix > margin(prefix);
  }

 private:
  // A token gets the same computed weight in every pass, so its error counts on one side only.
  // Summation errors do not cancel. The last terms cover m < threshold and this arithmetic.
  double margin(double prefix) const {
    const double summation = summation_error<T>(tokens_);
    const double rest = std::max(total_ - prefix, 0.0) + 2 * summation * total_;
    const double weights =
        (1 - threshold_) * weight_error(prefix) + threshold_ * weight_error(rest);
    const double sums = (summation + 4 * kRoundoff<double>)*(prefix + threshold_ * total_);
    return error_bound_scale<T> * (weights + sums + 0x1p-1000);
  }

  // A weight w errs by w * (kError + kExponentError * ln(1 / w)). Over at most n tokens of mass M,
  // Jensen's inequality gives sum(w ln(1 / w)) <= M ln(n / M). Clamped weights (masks, padding and
  // the very light) err by less than twice the clamp.
  double weight_error(double mass) const {
    if (exact_weights_) return 0;
    const auto tokens = static_cast<double>(tokens_);
    const double log_ratio = std::max(std::log(tokens) - std::log(mass), 0.0);
    const double clamp = std::ldexp(2.0, static_cast<int>(Weighing<T>::kLeastExponent));
    return mass * (1.01 * Exp2<T>::kError + kExponentError<T> * log_ratio) +
           (tokens + 0x1p14) * clamp;
  }

  std::size_t tokens_;
  bool exact_weights_;
  double total_;
  double threshold_;
};

// A guess at the crossing, with the computed masses that let it be verified.
struct Guess {
  Crossing crossing;
  double before;
  double through;
  double total;
};

// Reads keys as T, up to a run at a time. Widening a whole row would push it out of the cache.
template <class T, class Key>
class Reader {
 public:
  Reader(std::span<const Key> keys, Scratch<T>& scratch) : keys_(keys), scratch_(scratch) {}

  std::size_t size() const { return keys_.size(); }

  std::span<const T> operator()(std::size_t start, std::size_t most) const {
    const std::span<const Key> part = keys_.subspan(start, std::min(most, size() - start));
    if constexpr (std::is_same_v<T, Key>) {
      return part;
    } else {
      T* const wide = scratch_.reserve(part.size());
      kernel_set().widen_float32(part, wide);
      return {wide, part.size()};
    }
  }

 private:
  std::span<const Key> keys_;
  Scratch<T>& scratch_;
};

template <class T, class Key>
Guess guess_in_id_order(const Reader<T, Key>& part, const Weighing<T>& weighing, double threshold,
                        Scratch<double>& scratch) {
  const Kernels<T>& kernel = kernels<T>();
  const std::size_t runs = (part.size() + kRun - 1) / kRun;
  double* const run_masses = scratch.reserve(runs);
  double total = 0;
  for (std::size_t run = 0; run < runs; ++run) {
    run_masses[run] = kernel.mass(part(run * kRun, kRun), weighing);
    total += run_masses[run];
  }

  // Descend from runs to blocks to tokens, never stepping past the last of each.
  const double target = threshold * total;
  double before = 0;
  std::size_t start = 0;
  for (std::size_t run = 0; run + 1 < runs && before + run_masses[run] < target; ++run) {
    before += run_masses[run];
    start += kRun;
  }
  for (const std::size_t end = std::min(start + kRun, part.size()); start + kBlock < end;
       start += kBlock) {
    const double block_mass = kernel.mass(part(start, kBlock), weighing);
    if (before + block_mass >= target) break;
    before += block_mass;
  }
  const std::span<const T> block = part(start, kBlock);
  std::array<T, kBlock + kSpare> weights;
  kernel.weigh(block, weighing, weights.data());
  std::size_t token = 0;
  for (; token + 1 < block.size() && before + weights[token] < target; ++token)
    before += weights[token];
  return {{.position = start + token}, before, before + weights[token], total};
}

template <class T>
Guess guess_from(const RankedPlace<T>& place) {
  return {place.crossing(), place.mass_before, place.mass_before + place.weight, place.total};
}

template <class T>
Attempt verified(const Guess& guess, std::size_t tokens, Input input, double threshold) {
  const Comparison<T> comparison(tokens, input, guess.total, threshold);
  return {comparison.surely_falls_short(guess.before) && comparison.surely_reaches(guess.through),
          guess.crossing};
}

}  // namespace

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
Attempt VectorStage<T>::answer(const Candidates<T>& candidates, Question question) {
  const std::optional<Weighing<T>> weighing = weighing_for(candidates);
  if (!weighing) return {};
  const Guess guess =
      question.order == Scan::kId
          ? guess_in_id_order(Reader<T, T>(candidates.keys, wide_keys_), *weighing,
                              question.threshold, run_masses_)
          : guess_from(selector_.at_share(candidates, *weighing, question.threshold));
  return verified<T>(guess, candidates.keys.size(), candidates.input, question.threshold);
}

template <>
Attempt VectorStage<double>::refine(const Candidates<float>& candidates, Question question,
                                    Crossing guessed) {
  const std::size_t tokens = candidates.keys.size();
  const Candidates<double> settings{
      {}, nullptr, candidates.top, candidates.input, candidates.temperature};
  const std::optional<Weighing<double>> weighing = weighing_for(settings);
  const Reader<double, float> part(candidates.keys, wide_keys_);
  if (!weighing || (question.order == Scan::kRank && guessed.nth == 0)) return {};
  if (question.order == Scan::kId) {
    return verified<double>(guess_in_id_order(part, *weighing, question.threshold, run_masses_),
                            tokens, candidates.input, question.threshold);
  }

  // Only tokens of about the guessed weight are ranked. If the place is not among them, the guess
  // that comes out fails verification.
  const double reach =
      (candidates.input == Input::kLogits ? candidates.temperature : guessed.key) / 256;
  const auto low = static_cast<float>(std::max(guessed.key - reach, -double{FLT_MAX}));
  const auto high = static_cast<float>(std::min(guessed.key + reach, double{candidates.top}));
  double total = 0;
  double above = 0;
  for (std::size_t start = 0; start < tokens; start += kRun) {
    const Masses run = kernels<double>().both_masses(part(start, kRun), high, *weighing);
    total += run.all;
    above += run.above.mass;
  }
  float* const near = near_keys_.reserve(tokens);
  const std::size_t count =
      kernels<float>().gather(candidates.keys, candidates.block_tops, low, high, near);
  if (count == 0) return {};
  const Candidates<double> pool{Reader<double, float>({near, count}, wide_keys_)(0, count), nullptr,
                                high};
  RankedPlace<double> place =
      selector_.at_mass(pool, *weighing, question.threshold * total - above);
  place.mass_before += above;
  place.total = total;
  return verified<double>(guess_from(place), tokens, candidates.input, question.threshold);
}

template std::optional<Weighing<double>> weighing_for(const Candidates<double>&);
template class VectorStage<float>;
template class VectorStage<double>;

}  // namespace nucert::detail
