#include "src/pipeline.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "src/float_environment.h"
#include "src/links/link.h"

namespace nucert::detail {

template <class T>
void Pipeline<T>::start(std::span<const T> keys, Input input, Index step) {
  narrowings_ = 0;
  pending_cut_.reset();
  row_ = keys;
  candidates_.input = input;
  candidates_.temperature = 1;
  const bool may_hold_nan = survey(keys);
  validate_values(candidates_, may_hold_nan, step);
}

template <class T>
void Pipeline<T>::select(const Chain& chain) {
  const auto is_on = [&](Link link) { return definition_of(link).is_on(chain); };
  // Every cut keeps the first-ranked token, so those before a temperature of 0 do not matter.
  if (chain.temperature == 0 && is_on(Link::kTemperature) &&
      std::ranges::count(chain.links, Link::kTemperature) > 0) {
    keep_through([&] { return Crossing{.key = candidates_.top, .nth = 1}; }, false);
    return;
  }
  for (std::size_t place = 0; place < chain.links.size() && candidates_.keys.size() > 1; ++place) {
    const Link link = chain.links[place];
    if (!is_on(link)) continue;
    if (link == Link::kTemperature) candidates_.temperature = chain.temperature;
    const FindCut<T> find_cut = std::get<FindCut<T>>(
        std::pair(definition_of(link).cut_floats, definition_of(link).cut_doubles));
    if (find_cut == nullptr) continue;
    // Only the last link, before a draw in ID order, may leave its cut pending.
    const bool will_rank = chain.scan == Scan::kRank || link != Link::kTopP ||
                           std::ranges::any_of(chain.links.subspan(place + 1), is_on);
    keep_through([&] { return find_cut(chain, candidates_, stages_); }, will_rank);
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
  finish_cut();
  if (candidates_.keys.size() == 1) return id_at(0);
  const Crossing crossing = stages_.answer(candidates_, {order, std::nextafter(draw, 1.0)});
  if (order == Scan::kId) return id_at(crossing.position);
  return id_at(kernels<T>().find(candidates_.keys, candidates_.block_tops,
                                 static_cast<T>(crossing.key), crossing.nth));
}

// The float64 mass errs by under 6,000 u (summation_error) + 87 u + 4.04 u * ln(2^24), or 7e-13.
// The token's own exponent, and the subtraction, are rounded three times.
template <class T>
void Pipeline<T>::log_probabilities(std::span<const Token> tokens, std::span<double> out) {
  finish_cut();
  if (candidates_.keys.size() == 1) {
    std::ranges::fill(out, 0);
    return;
  }
  const Candidates<double> nucleus = stages_.widen(candidates_);
  // In extended range, since the difference of two logits may overflow a double.
  const auto exponent = [&](long double key) { return (key - nucleus.top) / nucleus.temperature; };
  long double mass = 0;
  if (const std::optional<Weighing<double>> weighing = weighing_for(nucleus)) {
    mass = kernels<double>().mass(nucleus.keys, *weighing);
  } else {
    for (const double key : nucleus.keys) mass += std::exp(exponent(key));
  }
  const long double log_mass = std::log(mass);
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const long double key = row_[static_cast<std::size_t>(tokens[i])];
    out[i] = static_cast<double>((nucleus.input == Input::kLogits ? exponent(key) : std::log(key)) -
                                 log_mass);
  }
}

template <class T>
std::span<const Token> Pipeline<T>::nucleus() {
  finish_cut();
  Token* const ids = ids_.reserve(row_.size());
  std::size_t count = 0;
  const auto add = [&](std::size_t id) { ids[count++] = static_cast<Token>(id); };
  for (std::size_t id = 0; narrowings_ == 0 && id < row_.size(); ++id) {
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
