#include "harness/judge/chain_readings.h"

#include <algorithm>
#include <utility>

#include "harness/links/links.h"

namespace nucert::harness {
namespace {

// A reading costs time in proportion to its row, so a short row can have many.
std::size_t most_counts(std::size_t length) { return std::max<std::size_t>(8, 8192 / length); }

// The declared order, and then those that departures permit.
std::vector<Chain> permitted_orders(const Settings& settings, Departures departures) {
  std::vector<Chain> orders = {settings.chain};
  const auto also_move = [&](Link link, const auto& target_in) {
    if (!reference::is_on(link, settings)) return;
    for (const Chain& order : std::vector(orders)) {
      const std::size_t from = order.position(link);
      const std::size_t to = target_in(order);
      if (from < to && to < order.size()) orders.push_back(order.moved(from, to));
    }
  };
  if (departures.has(Departure::kJointTopK))
    also_move(Link::kTopK, [](const Chain& order) { return order.position(Link::kTopP); });
  if (departures.has(Departure::kTemperatureLast))
    also_move(Link::kTemperature, [](const Chain& order) { return order.size() - 1; });
  return orders;
}

// So many near ties cannot each have a reading. The ends are read, with a tolerance that covers
// the mass between them.
void coarsen(std::vector<std::size_t>& counts, Rules& rules) {
  const auto [least, most] = std::minmax_element(counts.begin(), counts.end());
  const double between = static_cast<double>(*most - *least) / static_cast<double>(*least);
  rules.slack = std::min(rules.slack + between, 1.0);
  rules.least_tolerance = std::max(rules.least_tolerance, rules.slack);
  rules.most_tolerance = std::max(rules.most_tolerance, rules.least_tolerance);
  counts = {counts[0], counts[1], *least, *most};
}

}  // namespace

ChainReadings::ChainReadings(reference::Row row, const Settings& settings, Dtype dtype,
                             Dtype arithmetic)
    : settings_(settings),
      arithmetic_(arithmetic),
      rounding_(dtype, arithmetic),
      row_(row, settings, arithmetic),
      tempered_(row_, settings.final_temperature(), arithmetic) {}

const Weighed& ChainReadings::weighed_at(Link link, const Chain& chain) const {
  if (tempered_.temperature == 1 || chain.precedes(Link::kTemperature, link)) return tempered_;
  if (!untempered_) untempered_.emplace(row_, 1, arithmetic_);
  return *untempered_;
}

const std::vector<Window>& ChainReadings::near_for(const Weighed& for_cut,
                                                   double least_tolerance) const {
  for (const NearPlaces& known : near_) {
    if (known.for_cut == &for_cut && known.least_tolerance == least_tolerance) return known.windows;
  }
  const Weighed& hotter = for_cut.temperature > tempered_.temperature ? for_cut : tempered_;
  // A user who raises the tolerance accepts that much relative error in each probability too.
  const Mass granted = Mass{least_tolerance} * hotter.temperature / 2;
  near_.push_back({&for_cut, least_tolerance,
                   near_places(row_, hotter, rounding_, granted, for_cut.first_underflow)});
  return near_.back().windows;
}

// Every cut keeps a prefix of one ranking. So the cuts before top-p decide what it measures, and
// all of them together the most that it can keep.
std::vector<Reading> ChainReadings::under(const Rules& given) const {
  std::vector<Reading> readings;
  for (const Chain& order : permitted_orders(settings_, given.departures)) {
    Rules rules = given;
    const Weighed* const for_cut = &weighed_at(Link::kTopP, order);
    std::vector<Reading::Basis> bases = {{&row_, for_cut, &tempered_, row_.size(), row_.size()}};
    for (const Link link : Chain()) {
      // Greedy decoding is a top-k of 1.
      const bool greedy = link == Link::kTopK && settings_.greedy();
      if (traits_of(link).allowed_counts == nullptr ||
          !(greedy || reference::is_on(link, settings_)))
        continue;
      // Ties are near or not at the temperature of the draw, whichever side of it top-k is.
      const Weighed& weighed = link == Link::kTopK ? tempered_ : weighed_at(link, order);
      std::vector<std::size_t> counts =
          traits_of(link).allowed_counts({row_, weighed, settings_, given, rounding_});
      if (counts.size() > most_counts(row_.size())) coarsen(counts, rules);
      const bool before_top_p = order.precedes(greedy ? Link::kTemperature : link, Link::kTopP);
      for (const Reading::Basis& basis : std::exchange(bases, {})) {
        for (const std::size_t count : counts) {
          Reading::Basis cut = basis;
          cut.survivors = std::min(cut.survivors, count);
          if (before_top_p) cut.measured = std::min(cut.measured, count);
          if (std::find(bases.begin(), bases.end(), cut) == bases.end()) bases.push_back(cut);
        }
      }
    }
    for (Reading::Basis& basis : bases) {
      basis.near = &near_for(*for_cut, rules.least_tolerance);
      const auto same = [&](const Reading& known) { return known.basis() == basis; };
      if (std::none_of(readings.begin(), readings.end(), same))
        readings.emplace_back(basis, rules, rounding_);
    }
  }
  return readings;
}

}  // namespace nucert::harness
