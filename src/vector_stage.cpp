#include "src/vector_stage.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <type_traits>

#include "src/float_environment.h"
#include "src/test_switches.h"
#include "src/weighing.h"

namespace nucert::detail {
namespace {

// A guess at the crossing, with the computed masses that let it be verified.
struct Guess {
  Crossing crossing;
  double before;
  double through;
  double total;
  double shared;     // A sum that went, as one number, into all three.
  double rough = 0;  // The part of the total that rough_mass_below gave. No prefix has any of it.
};

// How far the rounding of edited logits to floats can move any sum of weights, if the top's is 1.
//
// Jensen's inequality sums the errors that rounding_at_top describes, as for weight_error below. 1%
// covers the second order and the error of the mass. A clamped weight stays under twice the clamp.
template <class Key>
double error_of_rounded_edits(const Candidates<Key>& candidates) {
  const std::span<const float> keys = candidates.rounded.keys;
  if (ignored_bound == Bound::kRoundedEdits) return 0;
  const double at_top = rounding_at_top(candidates.top, candidates.temperature);
  const std::optional<Weighing<float>> weighing = weighing_for<float>(
      {.top = static_cast<float>(candidates.top), .temperature = candidates.temperature});
  if (!weighing || at_top > kMostRoundingAtTop) throw NeedsDoubles();
  const double mass = kernels<float>().mass(keys, *weighing);
  const auto count = static_cast<double>(keys.size());
  return 1.01 * mass * (at_top + kRoundoff<float> * std::max(std::log(count / mass), 0.0)) +
         count * kLargestClampError<float>;
}

// Compares prefixes of the candidates with the threshold, allowing for every rounding error.
//
// With A the prefix's true mass and B the rest, round(A / (A + B)) >= threshold when
// (1 - m) A - m B > 0, where m is the midpoint between the threshold and the double below it.
template <class T>
class Comparison {
 public:
  template <class Key>
  Comparison(const Candidates<Key>& candidates, const Weighing<T>& weighing, const Guess& guess,
             double threshold)
      : tokens_(candidates.keys.size()),
        exact_weights_(candidates.input == Input::kProbabilities),
        weight_error_(weight_error_of(weighing, candidates.temperature)),
        total_(guess.total),
        shared_(guess.shared),
        other_errors_(threshold * rough_error(guess.rough)),
        threshold_(threshold) {
    if (!candidates.rounded.keys.empty())
      other_errors_ +=
          error_of_rounded_edits(candidates) * weight_of(static_cast<T>(candidates.top), weighing);
  }

  bool surely_reaches(double prefix) const { return prefix - threshold_ * total_ > margin(prefix); }

  // Only an empty prefix, or one of zero probabilities, has a computed mass of 0.
  bool surely_falls_short(double prefix) const {
    return prefix == 0 || threshold_ * total_ - prefix > margin(prefix);
  }

 private:
  // A token gets the same computed weight in every pass, so its error counts on one side only.
  // Summation errors add up, but for the 2 u of the shared sum's first levels: in
  // prefix - threshold * total that counts 1 - threshold times, not 1 + threshold times. The last
  // terms cover m < threshold and this arithmetic.
  double margin(double prefix) const {
    const double summation = summation_error<T>(tokens_);
    const double rest = std::max(total_ - prefix, 0.0) + 2 * summation * total_;
    const double weights =
        (1 - threshold_) * weight_error(prefix) + threshold_ * weight_error(rest);
    const double sums = (summation + 4 * kRoundoff<double>)*(prefix + threshold_ * total_) -
                        2 * threshold_ * shared_ * 2 * kRoundoff<T>;
    if (ignored_bound == (sizeof(T) == sizeof(float) ? Bound::kFloat32 : Bound::kFloat64))
      return other_errors_;
    return weights + sums + other_errors_ + 0x1p-1000;
  }

  // The clamp's errors are counted with those of the other weights.
  double rough_error(double mass) const {
    if (mass == 0 || ignored_bound == Bound::kRoughTail) return 0;
    return kRoughError * mass + static_cast<double>(tokens_) * kFaintWeight;
  }

  // Over at most n tokens of mass M, Jensen's inequality gives sum(w ln(1 / w)) <= M ln(n / M).
  // Clamped weights (masks, padding and the very light) err by less than twice the clamp.
  double weight_error(double mass) const {
    if (exact_weights_) return 0;
    const auto tokens = static_cast<double>(tokens_);
    const double log_ratio = std::max(std::log(tokens) - std::log(mass), 0.0);
    return mass * (weight_error_.of_power + weight_error_.of_exponent * log_ratio) +
           (tokens + kMostPadding) * kLargestClampError<T>;
  }

  std::size_t tokens_;
  bool exact_weights_;
  WeightError weight_error_;
  double total_;
  double shared_;
  double other_errors_;
  double threshold_;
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

// A guess in ID order descends from runs to blocks to tokens, never stepping past the last of each.
// This is the first step: its position is that of a run, and `through` is yet to be found.
Guess guess_run(std::span<const double> run_masses, double threshold) {
  const double total = std::accumulate(run_masses.begin(), run_masses.end(), 0.0);
  double before = 0;
  std::size_t run = 0;
  for (; run + 1 < run_masses.size() && before + run_masses[run] < threshold * total; ++run)
    before += run_masses[run];
  return {{.position = run}, before, before, total, before};
}

// The position is then within these keys of that run.
template <class T>
Guess guess_token(Guess guess, std::span<const T> keys, const Weighing<T>& weighing,
                  double threshold) {
  const Kernels<T>& kernel = kernels<T>();
  const double target = threshold * guess.total;
  std::size_t start = 0;
  for (; start + kBlock < keys.size(); start += kBlock) {
    const double block_mass = kernel.mass(keys.subspan(start, kBlock), weighing);
    if (guess.before + block_mass >= target) break;
    guess.before += block_mass;
  }
  const std::span<const T> block = keys.subspan(start, std::min(kBlock, keys.size() - start));
  std::array<T, kBlock + kSpare> weights;
  kernel.weigh(block, weighing, weights.data());
  std::size_t token = 0;
  for (; token + 1 < block.size() && guess.before + weights[token] < target; ++token)
    guess.before += weights[token];
  guess.through = guess.before + weights[token];
  guess.crossing.position = start + token;
  return guess;
}

template <class T, class Key>
Guess guess_in_id_order(const Reader<T, Key>& part, const Weighing<T>& weighing, double threshold,
                        Scratch<double>& scratch) {
  const std::span<double> run_masses(scratch.reserve(run_count(part.size())),
                                     run_count(part.size()));
  for (std::size_t run = 0; run < run_masses.size(); ++run)
    run_masses[run] = kernels<T>().mass(part(run * kRun, kRun), weighing);
  const Guess of_run = guess_run(run_masses, threshold);
  const std::size_t start = of_run.crossing.position * kRun;
  Guess guess = guess_token(of_run, part(start, kRun), weighing, threshold);
  guess.crossing.position += start;
  return guess;
}

template <class T>
Guess guess_from(const RankedPlace<T>& place) {
  return {place.finding().crossing,
          place.mass_before,
          place.mass_before + place.weight,
          place.total,
          place.shared,
          place.rough};
}

template <class T, class Key>
Attempt<T> verified(const Guess& guess, const Candidates<Key>& candidates,
                    const Weighing<T>& weighing, double threshold) {
  const Comparison<T> comparison(candidates, weighing, guess, threshold);
  return {comparison.surely_falls_short(guess.before) && comparison.surely_reaches(guess.through),
          true,
          {guess.crossing}};
}

template <class T, class Key>
Attempt<T> verified(const RankedPlace<T>& place, const Candidates<Key>& candidates,
                    const Weighing<T>& weighing, double threshold) {
  return {verified(guess_from(place), candidates, weighing, threshold).sure, true, place.finding()};
}

}  // namespace

template <class T>
Attempt<T> VectorStage<T>::answer(const Candidates<T>& candidates, Question question) {
  const std::optional<Weighing<T>> from_top = weighing_for(candidates);
  if (!from_top) return {};
  const Weighing<T> weighing = sharpened(*from_top);
  const double threshold = question.threshold;
  if (question.order == Scan::kId) {
    return verified(guess_in_id_order(Reader<T, T>(candidates.keys, wide_keys_), weighing,
                                      threshold, run_masses_),
                    candidates, weighing, threshold);
  }
  if (const auto place = selector_.at_share_roughly(candidates, weighing, threshold)) {
    Attempt<T> attempt = verified(*place, candidates, weighing, threshold);
    attempt.is_best_guess = attempt.sure;
    // To weigh so faint a tail again in this precision would not help.
    const bool faint =
        place->rough < (sizeof(T) == sizeof(float)
                            ? std::ldexp(1.0, -kTailOctaves)
                            : summation_error<double>(candidates.keys.size()) + kFaintWeight);
    if (attempt.sure || faint) return attempt;
  }
  return verified(selector_.at_share(candidates, weighing, threshold), candidates, weighing,
                  threshold);
}

template <class T>
template <class Key>
Attempt<T> VectorStage<T>::draw_from_tally(RunTally<T>& tally, const Candidates<Key>& row,
                                           double threshold) {
  const Guess of_run = guess_run(tally.kept_masses(), threshold);
  const std::size_t run = of_run.crossing.position;
  const Sublist<T>& kept =
      tally.kept_of_run(run, Reader<T, Key>(row.keys, wide_keys_)(run * kRun, kRun));
  if (kept.keys.empty()) return {};
  Guess guess = guess_token(of_run, kept.keys, tally.weighing(), threshold);
  guess.crossing.position = run * kRun + kept.positions.position_of(guess.crossing.position);
  // The row has more tokens than the nucleus, which only widens the bound.
  return verified(guess, row, tally.weighing(), threshold);
}

template <>
Attempt<double> VectorStage<double>::refine(const Candidates<float>& candidates, Question question,
                                            Crossing guessed) {
  const std::size_t tokens = candidates.keys.size();
  const Candidates<double> settings{
      {}, nullptr, candidates.top, candidates.input, candidates.temperature};
  const std::optional<Weighing<double>> weighing = weighing_for(settings);
  const Reader<double, float> part(candidates.keys, wide_keys_);
  if (!weighing || (question.order == Scan::kRank && guessed.nth == 0)) return {};
  if (question.order == Scan::kId) {
    return verified(guess_in_id_order(part, *weighing, question.threshold, run_masses_), candidates,
                    *weighing, question.threshold);
  }

  // Only tokens of about the guessed weight are ranked. If the place is not among them, the guess
  // that comes out fails verification.
  const double reach =
      (candidates.input == Input::kLogits ? candidates.temperature : guessed.key) / 256;
  const double low = std::max(guessed.key - reach, -double{FLT_MAX});
  const double high = std::min(guessed.key + reach, double{candidates.top});
  refined_tally_.start(tokens, std::nextafter(low, -DBL_MAX), high,
                       *weighing);  // Never just one value.
  for (std::size_t start = 0; start < tokens; start += kRun) refined_tally_.add(part(start, kRun));
  const Split& whole = refined_tally_.whole();
  if (whole.inside == 0) return {};
  const double target = question.threshold * whole.total() - whole.above.mass;
  RankedPlace<double> place =
      selector_.at_mass({refined_tally_.inside(), nullptr, high}, *weighing, target);
  const bool is_inside = target > 0 && target <= place.total;
  place.mass_before += whole.above.mass;
  place.total = whole.total();
  place.tally = &refined_tally_;
  Attempt<double> attempt = verified(place, candidates, *weighing, question.threshold);
  attempt.is_best_guess = is_inside;
  return attempt;
}

template class VectorStage<float>;
template class VectorStage<double>;
template Attempt<float> VectorStage<float>::draw_from_tally(RunTally<float>&,
                                                            const Candidates<float>&, double);
template Attempt<double> VectorStage<double>::draw_from_tally(RunTally<double>&,
                                                              const Candidates<float>&, double);
template Attempt<double> VectorStage<double>::draw_from_tally(RunTally<double>&,
                                                              const Candidates<double>&, double);

}  // namespace nucert::detail
