#include "src/stages.h"

#include <algorithm>

#include "src/exact_stage.h"
#include "src/float_environment.h"

namespace nucert::detail {

Crossing Stages::answer(const Candidates<float>& candidates, Question question) {
  const Attempt attempt = float32_.answer(candidates, question);
  if (attempt.sure) {
    ++counts_.float32;
    return attempt.crossing;
  }
  if (const Attempt second = float64_.refine(candidates, question, attempt.crossing); second.sure) {
    ++counts_.float64;
    return second.crossing;
  }
  return answer(widen(candidates), question);
}

Crossing Stages::answer(const Candidates<double>& candidates, Question question) {
  if (const Attempt attempt = float64_.answer(candidates, question); attempt.sure) {
    ++counts_.float64;
    return attempt.crossing;
  }
  const ExactAnswer exact = answer_exactly(candidates, question);
  ++counts_.multiprecision;
  counts_.most_bits = std::max(counts_.most_bits, exact.bits);
  return exact.crossing;
}

void Stages::clear_tallies() {
  float32_.tally().clear();
  float64_.tally().clear();
}

bool Stages::has_tally_for(Crossing cut) {
  return float64_.tally().covers(cut.key) || float32_.tally().covers(cut.key);
}

void Stages::cut_tally(Crossing cut) {
  if (float64_.tally().covers(cut.key)) {
    float64_.tally().cut(cut.key, cut.nth);
  } else {
    float32_.tally().cut(static_cast<float>(cut.key), cut.nth);
  }
}

template <class T>
Attempt Stages::draw_from_tally(const Candidates<T>& row, Crossing cut, double threshold) {
  const bool wide = float64_.tally().covers(cut.key);
  const Attempt attempt = wide ? float64_.draw_from_tally(row, threshold)
                               : first_for<T>().draw_from_tally(row, threshold);
  if (attempt.sure) ++(wide ? counts_.float64 : counts_.float32);
  return attempt;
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
  const ExactRatio exact = compare_ratio_exactly(key, top, temperature, threshold);
  ++counts_.multiprecision;
  counts_.most_bits = std::max(counts_.most_bits, exact.bits);
  return exact.reaches;
}

template Attempt Stages::draw_from_tally(const Candidates<float>&, Crossing, double);
template Attempt Stages::draw_from_tally(const Candidates<double>&, Crossing, double);

}  // namespace nucert::detail
