#include "src/pipeline.h"

#include <algorithm>
#include <cmath>
#include <utility>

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

template <class T>
void Pipeline<T>::select(std::span<const T> keys, const Settings& settings, Index step) {
  narrowings_ = 0;
  pending_cut_.reset();
  row_length_ = keys.size();
  candidates_.input = settings.input;
  candidates_.temperature = settings.temperature;
  const bool may_hold_nan = survey(keys);
  validate_values(candidates_, may_hold_nan, step);

  if (settings.temperature == 0 && settings.input == Input::kLogits) {
    keep_through([&] { return Crossing{.key = candidates_.top, .nth = 1}; }, false);
    return;
  }
  const auto top_k = static_cast<std::size_t>(settings.top_k);
  if (top_k > 0 && top_k < keys.size())
    keep_through([&] { return stages_.first_for<T>().kth(candidates_, top_k); }, true);
  // top_p = 1 keeps everything. Masked tokens may stay, since they weigh nothing.
  if (settings.top_p < 1 && candidates_.keys.size() > 1) {
    keep_through(
        [&] {
          return stages_.answer(candidates_, {Scan::kRank, settings.top_p});
        },
        settings.scan == Scan::kRank);
  }
}

template <class T>
Token Pipeline<T>::draw(double draw, Scan order) {
  if (pending_cut_) {
    if (!std::exchange(tally_is_cut_, true)) stages_.cut_tally(*pending_cut_);
    const Attempt attempt =
        stages_.draw_from_tally(candidates_, *pending_cut_, std::nextafter(draw, 1.0));
    if (attempt.sure) return id_at(attempt.crossing.position);
  }
  return id_at(draw_position(draw, order));
}

template <class T>
std::size_t Pipeline<T>::draw_position(double draw, Scan order) {
  finish_cut();
  if (candidates_.keys.size() == 1) return 0;
  const Crossing crossing = stages_.answer(candidates_, {order, std::nextafter(draw, 1.0)});
  if (order == Scan::kId) return crossing.position;
  return kernels<T>().find(candidates_.keys, candidates_.block_tops, static_cast<T>(crossing.key),
                           crossing.nth);
}

// The float64 mass errs by under 6,000 u (summation_error) + 87 u + 4.04 u * ln(2^24), or 7e-13.
// The token's own exponent, and the subtraction, are rounded three times.
template <class T>
double Pipeline<T>::log_probability(std::size_t position) {
  if (candidates_.keys.size() == 1) return 0;
  const Candidates<double> nucleus = stages_.widen(candidates_);
  // In extended range, since the difference of two logits may overflow a double.
  const auto exponent = [&](long double key) { return (key - nucleus.top) / nucleus.temperature; };
  long double mass = 0;
  if (const std::optional<Weighing<double>> weighing = weighing_for(nucleus)) {
    mass = kernels<double>().mass(nucleus.keys, *weighing);
  } else {
    for (const double key : nucleus.keys) mass += std::exp(exponent(key));
  }
  const long double key = nucleus.keys[position];
  return static_cast<double>((nucleus.input == Input::kLogits ? exponent(key) : std::log(key)) -
                             std::log(mass));
}

template <class T>
std::span<const Token> Pipeline<T>::nucleus() {
  finish_cut();
  Token* const ids = ids_.reserve(row_length_);
  std::size_t count = 0;
  const auto add = [&](std::size_t id) { ids[count++] = static_cast<Token>(id); };
  for (std::size_t id = 0; narrowings_ == 0 && id < row_length_; ++id) {
    if (candidates_.keys[id] != candidates_.mask()) add(id);
  }
  if (narrowings_ > 0) kept_[0].positions.for_each_position(add);
  for (std::size_t level = 1; level < narrowings_; ++level) {
    count = 0;
    kept_[level].positions.for_each_position(
        [&](std::size_t position) { ids[count++] = ids[position]; });
  }
  return {ids, count};
}

// Makes these keys the candidates. Returns whether one of them may be NaN.
template <class T>
bool Pipeline<T>::survey(std::span<const T> keys) {
  T* const block_tops = block_tops_.reserve(block_count(keys.size()));
  const Survey<T> found = kernels<T>().survey(keys, block_tops);
  candidates_.keys = keys;
  candidates_.block_tops = block_tops;
  candidates_.top = found.top;
  return found.may_hold_nan;
}

template <class T>
template <class Find>
void Pipeline<T>::keep_through(const Find& find_last, bool will_rank) {
  stages_.first_for<T>().head().keys = {};
  stages_.clear_tallies();
  const Crossing last = find_last();
  if (last.key == candidates_.mask()) return;
  if (!will_rank && stages_.has_tally_for(last)) {
    pending_cut_ = last;
    tally_is_cut_ = false;
  } else {
    copy_through(last, will_rank);
  }
}

template <class T>
void Pipeline<T>::finish_cut() {
  if (pending_cut_) copy_through(*std::exchange(pending_cut_, std::nullopt), false);
}

template <class T>
void Pipeline<T>::copy_through(Crossing last, bool will_rank) {
  const Sublist<T>& head = stages_.first_for<T>().head();
  if (!head.keys.empty() && last.key >= head.lowest) {
    kept_.at(narrowings_).copy(head);
    survey(kept_[narrowings_++].keys);
  }
  Sublist<T>& kept = kept_.at(narrowings_++);
  kept.take(candidates_.keys, candidates_.block_tops, static_cast<T>(last.key),
            last.last_of_ties ? kAllTies : last.nth);
  // The top stays what it was, and only ranking needs the tops of blocks.
  candidates_.keys = kept.keys;
  candidates_.block_tops = nullptr;
  if (will_rank) survey(kept.keys);
}

template <class T>
Token Pipeline<T>::id_at(std::size_t position) const {
  for (std::size_t level = narrowings_; level-- > 0;) {
    position = kept_[level].positions.position_of(position);
  }
  return static_cast<Token>(position);
}

template class Pipeline<float>;
template class Pipeline<double>;

}  // namespace nucert::detail
