// Which nuclei a reading allows. reading_draws.cpp has the draws from them.
#include "harness/judge/reading.h"

#include <algorithm>
#include <limits>

namespace nucert::harness {

constexpr Fit kImpossible = {false, std::numeric_limits<Mass>::infinity()};

Reading::Reading(Basis basis, const Rules& rules, const RoundingModel& rounding)
    : basis_(basis), rules_(rules), near_(*basis.near) {
  const RankedRow& row = *basis.row;
  const Weighed& cut = *basis.for_cut;

  const Mass cut_error =
      rounding.cumulative_error(row, cut, basis.measured, cut.sums[basis.measured]);
  unrounded_cut_ = !rules.loose_boundaries && rules.least_tolerance == 0 &&
                   in_quarters(rules.top_p) && is_unrounded(row, cut, basis.measured) &&
                   !(rules.top_p == 0.75 && std::min(cut.first_underflow, basis.measured) == 4);
  cut_tolerance_ = unrounded_cut_ ? 0 : clamped(cut_error);

  // Cumulative values rise, so bisection passes over the sizes that are surely too small or large.
  sizes_.least = 1 + reference::first_passing(basis.survivors - 1, [&](std::size_t place) {
                   return rules.top_p - cumulative(place + 1) <= cut_tolerance_;
                 });
  sizes_.most = basis.survivors;
  while (sizes_.least < sizes_.most && !allows_size(sizes_.least)) ++sizes_.least;
  const std::size_t too_large = reference::first_passing(basis.survivors, [&](std::size_t place) {
    return overshoot(near_[place].first) > cut_tolerance_;
  });
  sizes_.most = std::max(sizes_.least, too_large);
  while (sizes_.most > sizes_.least && !allows_size(sizes_.most)) --sizes_.most;

  // Within the nucleus the same errors are shares of a smaller mass.
  const Mass draw_error =
      rounding.cumulative_error(row, *basis.for_draw, support_end(), least_mass(sizes_.least));
  draw_tolerance_ = clamped(std::max(cut_error, draw_error));
}

bool Reading::is_settled() const {
  const std::size_t heavy = basis_.for_cut->first_underflow;
  const auto in_doubt = [&](std::size_t size) {
    return size > 0 && size < std::min(basis_.survivors, heavy) && cut_tolerance_ > 0 &&
           std::abs(cumulative(size) - rules_.top_p) <= cut_tolerance_;
  };
  for (std::size_t size = sizes_.least - 1; size <= sizes_.most; ++size) {
    if (in_doubt(size)) return false;
  }
  const std::size_t first = rules_.scan == Scan::kRank ? 0 : near_[sizes_.least - 1].first;
  for (std::size_t place = first; place < std::min(support_end(), heavy); ++place) {
    if (!basis_.row->surely_tied(near_[place].first, near_[place].end - 1)) return false;
  }
  return true;
}

Mass Reading::clamped(Mass tolerance) const {
  return std::min<Mass>(std::max<Mass>(tolerance, rules_.least_tolerance), rules_.most_tolerance) +
         reference::kMassError;
}

// How far top_p must rise for a prefix of this size not to have reached it.
Mass Reading::overshoot(std::size_t size) const {
  if (size == 0 || rules_.top_p == 1) return 0;
  const Mass excess = cumulative(size) - rules_.top_p;
  const bool equal_is_enough = !rules_.departures.has(Departure::kStrictThreshold);
  return excess == 0 && equal_is_enough ? std::numeric_limits<Mass>::min()
                                        : std::max<Mass>(excess, 0);
}

Mass Reading::size_shift(std::size_t size) const {
  if (size == 0 || size > basis_.survivors) return kImpossible.shift;
  const bool last = size == basis_.survivors;
  const Mass shortfall = last ? 0 : rules_.top_p - cumulative(size);
  std::size_t must_fall_short = size - 1;
  if (rules_.departures.has(Departure::kTopPKeepsTies)) {
    // Probabilities that round alike are ties to the subject, so the group may start at a near one.
    const Window group = near_[size - 1];
    const RankedRow& row = *basis_.row;
    if (last || row.value(size) != row.value(size - 1) ||
        !row.surely_tied(group.first, group.end - 1)) {
      must_fall_short = group.first;
    }
  }
  return std::max(shortfall, overshoot(must_fall_short));
}

bool Reading::may_shuffle(Window places) const {
  return rules_.departures.has(Departure::kAnyTie) ||
         places.end > basis_.for_cut->first_underflow ||
         !basis_.row->surely_tied(places.first, places.end - 1);
}

// The places around the edge of a nucleus of this size, any of which may be the ones that stay.
Window Reading::window(std::size_t size) const {
  if (size == basis_.row->size() || near_[size].first == size) return {size, size};
  const Window places{near_[size].first, near_[size - 1].end};
  return may_shuffle(places) ? places : Window{size, size};
}

Mass Reading::least_mass(std::size_t size) const {
  const Weighed& draw = *basis_.for_draw;
  const Window edge = window(size);
  const Mass least =
      draw.sums[edge.first] + static_cast<Mass>(size - edge.first) * draw.weights[edge.end - 1];
  return std::max(least, std::numeric_limits<Mass>::min());
}

Fit Reading::fit_kept(std::span<const Id> ids) const {
  const RankedRow& row = *basis_.row;
  // Masked and underflowing tokens may be listed or not.
  std::vector<bool> kept(basis_.for_cut->first_underflow);
  std::size_t size = 0;
  std::size_t last_kept = 0;
  bool may_be_top = false;
  for (const Id id : ids) {
    const std::optional<std::size_t> place = row.place_of(id);
    may_be_top = may_be_top || (place && near_[*place].first == 0);
    if (!place || *place >= kept.size()) continue;
    kept[*place] = true;
    last_kept = std::max(last_kept, *place);
    ++size;
  }
  // Among vast logits, rounding may merge a token that underflows with the top one.
  if (size == 0) return may_be_top ? Fit{allows_size(1), size_shift(1)} : kImpossible;
  for (std::size_t dropped = 0; dropped < last_kept; ++dropped) {
    if (kept[dropped]) continue;
    const bool passed_over_for_tie = kept[dropped + 1] && row.surely_tied(dropped, dropped + 1);
    if (dropped < near_[last_kept].first ||
        (passed_over_for_tie && !rules_.departures.has(Departure::kAnyTie))) {
      return kImpossible;
    }
  }
  return {allows_size(size), size_shift(size)};
}

Fit Reading::fit_support(std::span<const Id> tokens) const {
  std::size_t lowest = 0;
  for (const Id token : tokens) {
    const std::optional<std::size_t> place = basis_.row->place_of(token);
    if (!place) return kImpossible;
    lowest = std::max(lowest, *place);
  }
  Mass shift = kImpossible.shift;
  for (std::size_t size = near_[lowest].first + 1; size <= basis_.survivors && shift > 0; ++size) {
    if (lowest < window(size).end) shift = std::min(shift, size_shift(size));
  }
  return {shift <= cut_tolerance_, shift};
}

}  // namespace nucert::harness
