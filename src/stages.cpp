#include "src/stages.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "src/float_environment.h"
#include "src/test_switches.h"
#include "src/weighing.h"

namespace nucert::detail {
namespace {

// The rest is then smaller than the errors of the float64 stage, which so could not be sure.
bool is_all_but_one(double threshold) { return 1 - threshold < summation_error<double>(0); }

// By what share the rounding of edited logits can move the mass of the keys below the bound.
// Nothing if a key at or above it was rounded too.
template <class T>
std::optional<double> error_of_edits_below(const Candidates<T>& candidates, T bound) {
  const std::span<const float> rounded = candidates.rounded.keys;
  if (rounded.empty()) return 0;
  if (std::ranges::max(rounded) >= bound ||
      rounding_at_top(candidates.top, candidates.temperature) > kMostRoundingAtTop)
    return std::nullopt;
  return ignored_bound == Bound::kRoundedEdits ? 0 : kRoundedWeightError;
}

}  // namespace

Finding<float> Stages::answer(const Candidates<float>& candidates, Question question) {
  auto& [float32, float64] = vector_stages_;
  const Attempt<float> first = float32.answer(candidates, question);
  if (first.sure) {
    ++counts_.float32;
    return first.found;
  }
  if (const auto crossing = answer_from_head(candidates, question))
    return {*crossing, first.found.head};
  // The head was made from the floats. Of two tallies, the more precise is used.
  const auto with_first = [&](const Finding<double>& later) {
    return Finding<float>{
        later.crossing, first.found.head,
        covers(later.tally, later.crossing.key) ? later.tally : first.found.tally};
  };
  Attempt<double> second;
  if (!is_all_but_one(question.threshold))
    second = float64.refine(candidates, question, first.found.crossing);
  if (second.sure) {
    ++counts_.float64;
    return with_first(second.found);
  }
  if (!candidates.rounded.keys.empty()) throw NeedsDoubles();
  if (!second.is_best_guess) return with_first(answer(widen(candidates), question));
  second.found.crossing = answer_exactly(widen(candidates), question, second);
  return with_first(second.found);
}

Finding<double> Stages::answer(const Candidates<double>& candidates, Question question) {
  Attempt<double> attempt;
  if (!is_all_but_one(question.threshold))
    attempt = std::get<VectorStage<double>>(vector_stages_).answer(candidates, question);
  if (attempt.sure) {
    ++counts_.float64;
  } else if (const auto crossing = answer_from_head(candidates, question)) {
    attempt.found.crossing = *crossing;
  } else {
    attempt.found.crossing = answer_exactly(candidates, question, attempt);
  }
  return attempt.found;
}

// Tied leaders at a top_p of 0.5 are the usual case. Their own weights are all that must be
// precise.
template <class T>
std::optional<Crossing> Stages::answer_from_head(const Candidates<T>& candidates,
                                                 Question question) {
  const std::span<const T> keys = candidates.keys;
  const std::optional<Weighing<T>> weighing = weighing_for(candidates);
  if (question.order != Scan::kRank || candidates.input != Input::kLogits || !weighing ||
      keys.size() <= kBlock)
    return std::nullopt;
  const T edge =
      std::max(std::nextafter(candidates.top - kTailOctaves / weighing->scale, candidates.mask()),
               std::numeric_limits<T>::lowest());
  const auto split = [&](std::span<const T> part) {
    Split sum{};
    for (std::size_t start = 0; start < part.size(); start += kRun) {
      sum += kernels<T>().split(part.subspan(start, std::min(kRun, part.size() - start)), edge,
                                edge, *weighing, nullptr);
    }
    return sum;
  };
  const auto is_faint = [&](double tail, std::size_t in_head, std::size_t most_in_head) {
    return in_head > 0 && in_head <= most_in_head &&
           tail <= std::min(std::ldexp(1.0, -kTailOctaves), 1 - question.threshold);
  };
  // The tops of blocks rule out most rows at once. A long head is left to the float64 stage.
  const std::size_t blocks = block_count(keys.size());
  const Split tops = split({candidates.block_tops, blocks});
  if (!is_faint(tops.rest, tops.above.count, (blocks + 1) / 2)) return std::nullopt;
  const T lightest = std::nextafter(edge, candidates.top);
  const std::optional<double> of_edits = error_of_edits_below(candidates, lightest);
  if (!of_edits) return std::nullopt;
  Candidates<T> head = candidates;
  head.keys = gather(candidates, lightest, candidates.top);
  head.block_tops = nullptr;
  // A block that the rough kernel skips holds only tokens that would be clamped.
  const double rough = kernels<T>().rough_mass_below(keys, candidates.block_tops, lightest,
                                                     *weighing, Weighing<T>::kLeastExponent);
  if (!is_faint(rough, head.keys.size(), keys.size() / 16)) return std::nullopt;
  const auto answer_with = [&](double tail, double relative_error) {
    const double clamped =
        (static_cast<double>(keys.size()) + kMostPadding) * kLargestClampError<T>;
    return exact_.answer_from_head(
        widen(head), {tail, tail * (relative_error + *of_edits) + clamped}, question.threshold);
  };
  std::optional<Crossing> crossing = answer_with(rough, kRoughError);
  if (!crossing)
    crossing = answer_with(split(keys).rest,
                           mass_error<T>(exponent_error<T>(candidates.temperature), keys.size()));
  if (crossing) count_exact(kDoubleDoubleBits);
  return crossing;
}

Crossing Stages::answer_exactly(const Candidates<double>& candidates, Question question,
                                const Attempt<double>& unsure) {
  const ExactAnswer exact =
      exact_.answer(candidates, question,
                    unsure.is_best_guess ? std::optional(unsure.found.crossing) : std::nullopt);
  count_exact(exact.bits);
  return exact.crossing;
}

void Stages::count_exact(int bits) {
  ++counts_.multiprecision;
  counts_.most_bits = std::max(counts_.most_bits, bits);
}

Candidates<double> Stages::widen(const Candidates<float>& candidates) {
  const std::size_t size = candidates.keys.size();
  double* const keys = wide_keys_.reserve(size);
  double* const tops = wide_tops_.reserve(block_count(size));
  kernel_set().widen_float32(candidates.keys, keys);
  if (candidates.block_tops != nullptr)
    kernel_set().widen_float32({candidates.block_tops, block_count(size)}, tops);
  return {{keys, size},
          candidates.block_tops != nullptr ? tops : nullptr,
          candidates.top,
          candidates.input,
          candidates.temperature};
}

bool Stages::ratio_reaches(double key, double top, double temperature, double threshold) {
  const ExactRatio exact = exact_.compare_ratio(key, top, temperature, threshold);
  count_exact(exact.bits);
  return exact.reaches;
}

}  // namespace nucert::detail
