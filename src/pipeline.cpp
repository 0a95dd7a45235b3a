#include "src/pipeline.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "src/float_environment.h"
#include "src/links/link.h"
#include "src/weighing.h"

namespace nucert::detail {

template <class T>
void Pipeline<T>::select(const Candidates<T>& row, const Chain& chain) {
  narrowings_ = 0;
  pending_cut_.reset();
  row_ = row.keys;
  candidates_ = row;
  const auto is_on = [&](Link link) { return definition_of(link).is_on(chain); };
  // Every cut keeps the first-ranked token, so those before a temperature of 0 do not matter.
  if (chain.temperature == 0 && is_on(Link::kTemperature) &&
      std::ranges::count(chain.links, Link::kTemperature) > 0) {
    keep_through({{.key = candidates_.top, .nth = 1}}, false);
    require_unchanged(candidates_.keys.size() == 1);
    return;
  }
  for (std::size_t place = 0; place < chain.links.size() && candidates_.keys.size() > 1; ++place) {
    const Link link = chain.links[place];
    if (!is_on(link)) continue;
    if (link == Link::kTemperature) candidates_.temperature = chain.temperature;
    const FindCut<T> find_cut = std::get<FindCut<T>>(
        std::pair(definition_of(link).cut_floats, definition_of(link).cut_doubles));
    if (find_cut == nullptr) continue;
    const bool will_rank =
        chain.scan == Scan::kRank || std::ranges::any_of(chain.links.subspan(place + 1), is_on);
    keep_through(find_cut(chain, candidates_, stages_), will_rank);
  }
}

template <class T>
Token Pipeline<T>::draw(double draw, Scan order) {
  const double threshold = std::nextafter(draw, 1.0);
  if (pending_cut_) {
    if (const auto position = draw_from_pending_cut(*pending_cut_, threshold))
      return id_at(*position);
  }
  finish_cut();
  if (candidates_.keys.size() == 1) return id_at(0);
  const Crossing crossing = stages_.answer(candidates_, {order, threshold}).crossing;
  if (order == Scan::kId) return id_at(crossing.position);
  require_true_ties(crossing.key);
  return id_at(kernels<T>().find(candidates_.keys, candidates_.block_tops,
                                 static_cast<T>(crossing.key), crossing.nth));
}

template <class T>
std::optional<std::size_t> Pipeline<T>::draw_from_pending_cut(PendingCut& cut, double threshold) {
  const auto draw_from = [&]<class Precision>(RunTally<Precision>* tally) {
    const Crossing last = cut.last.crossing;
    if (!std::exchange(cut.tally_is_cut, true))
      tally->cut(static_cast<Precision>(last.key), last.nth);
    return stages_.draw_from_tally(*tally, candidates_, threshold);
  };
  if (auto* const* tally = std::get_if<RunTally<T>*>(&cut.last.tally)) return draw_from(*tally);
  return draw_from(std::get<RunTally<double>*>(cut.last.tally));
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
  if (!candidates_.rounded.keys.empty()) throw NeedsDoubles();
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
  require_unchanged(count > 0);
  return {ids, count};
}

// Makes these keys the candidates. Their top stays what it was.
template <class T>
void Pipeline<T>::survey(std::span<const T> keys) {
  T* const block_tops = block_tops_.reserve(block_count(keys.size()));
  kernels<T>().survey(keys, block_tops, nullptr);
  candidates_.keys = keys;
  candidates_.block_tops = block_tops;
}

// Rounding an edited logit keeps the ranking, except that it can make ties. Those matter only at a
// crossing, and only if the tied tokens truly differ.
template <class T>
void Pipeline<T>::require_true_ties(double key) {
  const RoundedEdits& rounded = candidates_.rounded;
  if (rounded.keys.empty()) return;
  const std::size_t edited = kernels<float>().count_equal(rounded.keys, static_cast<float>(key));
  if (edited == 0) return;
  const double exact = rounded.exact[std::ranges::find(rounded.keys, key) - rounded.keys.begin()];
  if (kernels<double>().count_equal(rounded.exact, exact) < edited ||
      stages_.gather(candidates_, static_cast<T>(key), static_cast<T>(key)).size() > edited)
    throw NeedsDoubles();
}

template <class T>
void Pipeline<T>::keep_through(const Finding<T>& last, bool will_rank) {
  const double key = last.crossing.key;
  if (key == candidates_.mask()) return;  // Masked tokens may stay, since they weigh nothing.
  require_true_ties(key);
  if (!will_rank && covers(last.tally, key)) {
    pending_cut_ = {last};
  } else {
    copy_through(last, will_rank);
  }
}

template <class T>
void Pipeline<T>::finish_cut() {
  if (!pending_cut_) return;
  const Finding<T> last = pending_cut_->last;
  pending_cut_.reset();
  copy_through(last, false);
}

template <class T>
void Pipeline<T>::copy_through(const Finding<T>& last, bool will_rank) {
  const Crossing& crossing = last.crossing;
  if (last.head != nullptr && crossing.key >= last.head->lowest) {
    kept_.at(narrowings_).copy(*last.head);
    survey(kept_[narrowings_++].keys);
  }
  Sublist<T>& kept = kept_.at(narrowings_++);
  kept.take(candidates_.keys, candidates_.block_tops, static_cast<T>(crossing.key),
            crossing.last_of_ties ? kAllTies : crossing.nth);
  require_unchanged(!kept.keys.empty());
  // Only ranking needs the tops of blocks.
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
