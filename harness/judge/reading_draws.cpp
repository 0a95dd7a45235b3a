// Which tokens a reading allows for a draw, and how often each may come.
#include <algorithm>
#include <limits>
#include <map>

#include "harness/judge/reading.h"

namespace nucert::harness {
namespace {

constexpr Mass kNever = std::numeric_limits<Mass>::infinity();
constexpr Interval kNoDraws = {kNever, kNever};

}  // namespace

Mass Reading::draw_tolerance(std::size_t size, double draw) const {
  const bool unrounded =
      unrounded_cut_ && in_quarters(draw) && is_unrounded(*basis_.row, *basis_.for_draw, size);
  return unrounded ? 0 : draw_tolerance_;
}

// For each size, the draws that may select this place. Where the edge is a window of near ties,
// those that stay are put as late in the scan as they can be, and then as early.
std::vector<Interval> Reading::draw_intervals(std::size_t place, Sizes sizes) const {
  const RankedRow& row = *basis_.row;
  const std::vector<Mass>& weights = basis_.for_draw->weights;
  const std::vector<Mass>& sums = basis_.for_draw->sums;

  // Of the first i places, those with a smaller ID: their mass and their number.
  std::vector<Mass> mass_before{0};
  std::vector<std::size_t> count_before{0};
  if (rules_.scan == Scan::kId) {
    reference::MassSum mass;
    for (std::size_t other = 0; other < near_[sizes.most - 1].end; ++other) {
      const bool before = row.ranking[other] < row.ranking[place];
      if (before) mass.add(weights[other]);
      mass_before.push_back(mass.value());
      count_before.push_back(count_before.back() + (before ? 1 : 0));
    }
  }

  std::vector<Interval> intervals;
  for (std::size_t size = sizes.least; size <= sizes.most; ++size) {
    const Window edge = window(size);
    if (place >= edge.end) {
      intervals.push_back(kNoDraws);
    } else if (rules_.scan == Scan::kRank) {
      const Window own = may_shuffle(near_[place]) ? near_[place] : Window{place, place + 1};
      intervals.push_back({sums[std::min(own.first, size - 1)] / sums[size],
                           sums[std::min(own.end, size)] / least_mass(size)});
    } else {
      const std::size_t inside = place >= edge.first ? 1 : 0;
      const std::size_t others = size - edge.first - inside;
      const std::size_t earlier = count_before[edge.end] - count_before[edge.first];
      const std::size_t later = edge.end - edge.first - inside - earlier;
      const Mass heaviest = others > 0 ? weights[edge.first] : 0;
      const Mass lightest = others > 0 ? weights[edge.end - 1] : 0;
      const auto ratio = [&](Mass own, std::size_t first, Mass first_weight, Mass rest_weight) {
        const Mass leading = static_cast<Mass>(first) * first_weight;
        const Mass total = sums[edge.first] + static_cast<Mass>(inside) * weights[place] + leading +
                           static_cast<Mass>(others - first) * rest_weight;
        return total > 0 ? (mass_before[edge.first] + leading + own) / total : Mass{0};
      };
      intervals.push_back({ratio(0, others - std::min(others, later), lightest, heaviest),
                           ratio(weights[place], std::min(others, earlier), heaviest, lightest)});
    }
  }
  return intervals;
}

Mass Reading::draw_shift(double draw, Interval interval, std::size_t place) const {
  // The upper end belongs to the next token. One that underflows has no width to tell ends apart.
  if (draw == interval.high && !rules_.inclusive_draw && basis_.for_draw->weights[place] > 0) {
    return std::numeric_limits<Mass>::min();
  }
  return std::max({interval.low - draw, draw - interval.high, Mass{0}});
}

Fit Reading::fit_draws(std::span<const double> draws, std::span<const Id> tokens,
                       bool measured) const {
  std::map<std::size_t, std::vector<Interval>> known;
  Fit all;
  for (std::size_t i = 0; i < draws.size(); ++i) {
    const std::optional<std::size_t> place = basis_.row->place_of(tokens[i]);
    if (!place) return {false, kNever};
    const auto best_fit = [&](Sizes sizes, const std::vector<Interval>& intervals) {
      Fit best{false, kNever};
      for (std::size_t size = sizes.least; size <= sizes.most && best.shift > 0; ++size) {
        const Mass shift = draw_shift(draws[i], intervals[size - sizes.least], *place);
        best.allowed =
            best.allowed || (shift <= draw_tolerance(size, draws[i]) && allows_size(size));
        best.shift = std::min(best.shift, std::max(shift, size_shift(size)));
      }
      return best;
    };
    // Many sizes times many tokens would take much memory.
    constexpr std::size_t kMostIntervals = 1000000;
    if (known.size() * (sizes_.most - sizes_.least) > kMostIntervals) known.clear();
    const auto [entry, is_new] = known.try_emplace(*place);
    if (is_new) entry->second = draw_intervals(*place, sizes_);
    const Fit fit = best_fit(sizes_, entry->second);
    if (!fit.allowed) {
      if (!measured) return {false, kNever};
      const Sizes any = {1, basis_.survivors};
      return {false, std::max(all.shift, best_fit(any, draw_intervals(*place, any)).shift)};
    }
    all.shift = std::max(all.shift, fit.shift);
  }
  return all;
}

bool Reading::some_size_fits(std::span<const double> draws, std::span<const Id> tokens) const {
  const Sizes any = {1, basis_.row->size()};
  std::vector<bool> fits(any.most, true);
  for (std::size_t i = 0; i < draws.size(); ++i) {
    const std::optional<std::size_t> place = basis_.row->place_of(tokens[i]);
    if (!place) return false;
    const std::vector<Interval> intervals = draw_intervals(*place, any);
    for (std::size_t size = 1; size <= any.most; ++size) {
      if (draw_shift(draws[i], intervals[size - 1], *place) > draw_tolerance(size, draws[i]))
        fits[size - 1] = false;
    }
    if (std::find(fits.begin(), fits.end(), true) == fits.end()) return false;
  }
  return true;
}

Shares Reading::shares(Sizes sizes) const {
  const std::vector<Mass>& weights = basis_.for_draw->weights;
  const std::vector<Mass>& sums = basis_.for_draw->sums;
  const std::size_t certain = window(sizes.least).first;
  const std::size_t possible = window(sizes.most).end;
  const Mass least = least_mass(sizes.least);
  const Mass most = sums[sizes.most];
  // Both ends of a token's interval may be off by the tolerance.
  const auto widened = [&](Mass low, Mass high) {
    return Interval{std::max<Mass>(low - 2 * draw_tolerance_, 0),
                    std::min<Mass>(high + 2 * draw_tolerance_, 1)};
  };
  Shares result;
  for (std::size_t place = 0; place < possible; ++place) {
    result.of_place.push_back(
        widened(place < certain ? weights[place] / most : 0, weights[place] / least));
    result.of_prefix.push_back(widened(sums[std::min(place + 1, certain)] / most,
                                       sums[std::min(place + 1, sizes.least)] / least));
  }
  return result;
}

}  // namespace nucert::harness
