// Mistakes in which tokens are kept.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "harness/deviations/table.h"

namespace nucert::harness::diagnose {
namespace {

using Stage = Deviation::Stage;
using SizeList = std::vector<std::size_t>;

constexpr double kLeastTopP = std::numeric_limits<double>::min();

double sum_of_first(const Values& weights, std::size_t count) {
  return std::accumulate(weights.begin(), weights.begin() + static_cast<std::ptrdiff_t>(count),
                         0.0);
}

// The row as top-p alone leaves it, before any later cut.
Ranking after_top_p(Variant variant) {
  for (const Link link : {Link::kTopK, Link::kMinP}) {
    if (variant.settings.chain.precedes(Link::kTopP, link))
      reference::turn_off(link, variant.settings);
  }
  return Ranking(variant);
}

// The variant in which top-p keeps this many tokens.
Variant keeping(Variant variant, std::size_t size) {
  Settings& settings = variant.settings;
  const bool cut_later =
      variant.on(Link::kTopK) && settings.chain.precedes(Link::kTopP, Link::kTopK);
  settings.top_k = std::min(static_cast<Id>(size), cut_later ? settings.top_k : INT64_MAX);
  settings.top_p = 1;
  if (!settings.chain.has(Link::kTopK)) settings.chain.add(Link::kTopK);
  variant.terms.allowed.add_if(Departure::kTopKKeepsTies,
                               variant.terms.departures().has(Departure::kTopPKeepsTies));
  return variant;
}

// A change that keeps other numbers of tokens in place of each right one.
template <class Resize>
std::function<Variants(Variant)> resizing(Resize resize) {
  return [resize](Variant variant) {
    const Ranking ranking = after_top_p(variant);
    Variants variants;
    SizeList done;
    for (const std::size_t right : ranking.sizes) {
      for (const std::size_t wrong : resize(variant, ranking, right)) {
        const std::size_t size = std::max<std::size_t>(wrong, 1);
        if (std::find(done.begin(), done.end(), size) != done.end()) continue;
        done.push_back(size);
        variants.push_back(keeping(variant, size));
      }
    }
    if (ranking.many_sizes) variants.push_back(std::move(variant));
    return variants;
  };
}

bool lands_on_top_p(const Variant& variant, const Ranking& ranking, std::size_t size) {
  const double share =
      sum_of_first(ranking.cut_weights, size) / sum_of_first(ranking.cut_weights, ranking.measured);
  return std::abs(share - variant.settings.top_p) <= ranking.tolerance + 1e-12;
}

// Most samplers with this mistake keep the prefixes that are at most top_p, so one that equals it
// stays.
SizeList without_crossing_token(const Variant& variant, const Ranking& ranking, std::size_t size) {
  if (lands_on_top_p(variant, ranking, size)) return {size - 1, size};
  return {size - 1};
}

SizeList with_extra_token(const Variant& variant, const Ranking& ranking, std::size_t size) {
  SizeList sizes = {std::min(size + 1, ranking.measured)};
  if (lands_on_top_p(variant, ranking, size)) sizes.push_back(std::min(size + 2, ranking.measured));
  return sizes;
}

SizeList without_split_tie(const Variant& /*variant*/, const Ranking& ranking, std::size_t size) {
  if (size >= ranking.measured) return {size};
  const double first_cut = ranking.cut_weights[size];
  // Probabilities that round alike are tied too.
  const auto heavier_than = [&](double weight) {
    return static_cast<std::size_t>(std::count_if(ranking.cut_weights.begin(),
                                                  ranking.cut_weights.end(),
                                                  [&](double other) { return other > weight; }));
  };
  return {heavier_than(first_cut),
          heavier_than(first_cut * (1 + std::min(ranking.tolerance, 1e-5)))};
}

// The cuts run down the row in the order of these places, and not from the most probable.
Variants cutting_in_order(const Variant& variant, const Ranking& ranking, SizeList places) {
  const bool narrowed = ranking.measured < places.size();
  places.resize(ranking.measured);
  Values sums;
  for (const std::size_t place : places)
    sums.push_back((sums.empty() ? 0 : sums.back()) + ranking.cut_weights[place]);
  const double total = narrowed && sums.back() > 0 ? sums.back() : 1;
  Variants variants;
  for (const double error : {0.0, -ranking.tolerance, ranking.tolerance}) {
    const auto reached =
        std::lower_bound(sums.begin(), sums.end() - 1, (variant.settings.top_p + error) * total);
    std::vector<Id> ids;
    Values weights;
    for (const std::size_t place : std::span(places).first(reached - sums.begin() + 1)) {
      ids.push_back(ranking.ids[place]);
      weights.push_back(ranking.weights[place]);
    }
    variants.push_back(drawing(variant, ids, weights, ranking.tolerance));
  }
  return variants;
}

// Top-k may share the wrong order, or have a right one of its own.
template <class Before>
std::function<Variants(Variant)> ordering(Before before) {
  return [before](const Variant& variant) {
    const Ranking ranking(variant);
    Variants variants;
    for (const std::size_t count : {ranking.ids.size(), ranking.measured}) {
      for (const bool ties_reversed : {true, false}) {
        SizeList places(count);
        std::iota(places.begin(), places.end(), 0);
        if (ties_reversed) std::reverse(places.begin(), places.end());
        std::stable_sort(places.begin(), places.end(),
                         [&](std::size_t a, std::size_t b) { return before(ranking, a, b); });
        for (Variant& one : cutting_in_order(variant, ranking, places))
          variants.push_back(std::move(one));
      }
      if (ranking.measured == ranking.ids.size()) break;
    }
    return variants;
  };
}

// The cut is made in sorted order, and applied to the row in ID order.
Variants keeping_first_ids(const Variant& variant) {
  const Ranking ranking(variant);
  const Values by_id = ranking.weights_by_id(variant.row.size());
  Variants variants;
  for (const std::size_t size : ranking.sizes) {
    std::vector<Id> ids(size);
    std::iota(ids.begin(), ids.end(), 0);
    variants.push_back(drawing(variant, ids, by_id, ranking.tolerance));
  }
  return variants;
}

// A cut from the light end drops a mass of 1 - top_p, although earlier cuts left less than 1.
void count_cut_mass_twice(Variant& variant) {
  const Ranking ranking(variant);
  const double left = sum_of_first(ranking.cut_weights, ranking.measured);
  if (variant.on(Link::kTopP) && !variant.settings.greedy())
    variant.settings.top_p = std::clamp(1 - (1 - variant.settings.top_p) / left, kLeastTopP, 1.0);
}

// The exponentials of the logits are summed as if they were probabilities, from either end.
std::function<Variants(Variant)> summing_raw_exponentials(bool from_light_end) {
  return [from_light_end](Variant variant) {
    double& top_p = variant.settings.top_p;
    if (!variant.has_logits() || !variant.on(Link::kTopP) || variant.settings.greedy())
      return Variants{std::move(variant)};
    const Ranking ranking(variant);
    const double total =
        std::exp(ranking.logits[0] / variant.settings.temperature_at(Link::kTopP)) *
        sum_of_first(ranking.cut_weights, ranking.measured) / ranking.cut_weights[0];
    const double share = from_light_end ? 1 - (1 - top_p) / total : top_p / total;
    // Nothing is left, or float32 overflows.
    if (!(share > 0) || total > largest(Dtype::kF32)) variant.outcome = Variant::Outcome::kAnything;
    top_p = share > 0 ? std::min(share, 1.0) : kLeastTopP;
    return Variants{std::move(variant)};
  };
}

// Rows whose exponentials sum to a little under 1, or a little over.
Probe nearly_normalised(std::size_t number) {
  Probe probe = everyday_probe(number, {});
  const double top = std::ranges::max(probe.logits);
  for (double& logit : probe.logits) logit -= top + 0.5 * static_cast<double>(number % 4);
  return probe;
}

// A token stays while the sum up to it, less the first token's share and not its own, is below
// top_p.
Variants leaving_first_out_of_sum(const Variant& variant) {
  const Ranking ranking(variant);
  Variant raised = variant;
  raised.settings.top_p +=
      ranking.cut_weights[0] / sum_of_first(ranking.cut_weights, ranking.measured);
  Variants variants;
  if (raised.settings.top_p <= 1 + ranking.tolerance) {
    raised.settings.top_p = std::min(raised.settings.top_p, 1.0);
    variants = resizing(without_crossing_token)(raised);
  }
  if (raised.settings.top_p >= 1 - ranking.tolerance)
    variants.emplace_back(variant).settings.top_p = 1;
  return variants;
}

// A top_p of 1 often skips the cut, and with it the mistake.
Variants cutting_at_one_minus_p(Variant variant) {
  Variants variants = {variant};
  variants[0].settings.top_p = std::max(1 - variant.settings.top_p, kLeastTopP);
  if (!variant.on(Link::kTopP)) variants.push_back(std::move(variant));
  return variants;
}

Probe with_tie(std::size_t number) {
  Probe probe = everyday_probe(number + 3, {});
  for (double& logit : probe.logits) logit = std::floor(logit);
  return probe;
}

}  // namespace

Deviations cut_mistakes() {
  const auto no_top_p = editing([](Variant& variant) { variant.settings.top_p = 1; });
  Deviations mistakes = {
      {{"crossing-token-dropped", "the token that reaches top_p were left out"},
       Stage::kCut,
       {},
       resizing(without_crossing_token)},
      {{"extra-token", "one token more than top_p needs were kept"},
       Stage::kCut,
       {},
       resizing(with_extra_token)},
      {{"no-cut", "top_p were ignored"}, Stage::kThreshold, {}, no_top_p},
      {{"no-cut", "top_p were ignored whenever top_k is on", {}, "with-top_k"},
       Stage::kThreshold,
       {Link::kTopK},
       no_top_p},
      {{"cut-at-one-minus-p", "the threshold were 1 - top_p"},
       Stage::kThreshold,
       {},
       cutting_at_one_minus_p},
      {{"least-likely-first",
        "the ranking were reversed, so that the least likely tokens are kept"},
       Stage::kCut,
       {},
       ordering([](const Ranking& ranking, std::size_t a, std::size_t b) {
         return ranking.logits[a] < ranking.logits[b];
       })},
      {{"not-sorted", "the cut ran down the row in ID order, with no sort"},
       Stage::kCut,
       {},
       ordering([](const Ranking& ranking, std::size_t a, std::size_t b) {
         return ranking.ids[a] < ranking.ids[b];
       })},
      {{"rank-for-id",
        "positions in the sorted row were kept as IDs, without undoing the sort",
        {},
        "kept"},
       Stage::kCut,
       {},
       keeping_first_ids},
      {{"ties-dropped", "tokens that tie across the cut were all dropped"},
       Stage::kCut,
       {},
       resizing(without_split_tie),
       with_tie},
  };
  for (const Link earlier : {Link::kTopK, Link::kMinP}) {
    mistakes.push_back(
        {{"cut-not-renormalised",
          "top-p dropped a mass of 1 - top_p from what " + std::string(name_of(earlier)) +
              " left, without renormalising that first, which can leave nothing",
          {},
          "after-" + text_of(earlier)},
         Stage::kThreshold,
         {earlier},
         editing(count_cut_mass_twice)});
  }
  for (const bool from_light_end : {true, false}) {
    mistakes.push_back({{"cut-not-renormalised",
                         "top-p took the logits for log-probabilities, without normalising them",
                         {},
                         from_light_end ? "raw-ascending" : "raw-descending"},
                        Stage::kThreshold,
                        {},
                        summing_raw_exponentials(from_light_end),
                        nearly_normalised});
  }
  mistakes.push_back({{"threshold-shifted",
                       "top-p compared each running sum less the largest probability, and not less "
                       "the token's own",
                       "largest probability"},
                      Stage::kCut,
                      {},
                      leaving_first_out_of_sum});
  for (const std::size_t least : {2, 3, 4, 5}) {
    mistakes.push_back(
        {{"least-tokens-kept", "top-p always kept at least " + std::to_string(least) + " tokens",
          static_cast<double>(least)},
         Stage::kCut,
         {},
         resizing([least](const Variant&, const Ranking& ranking, std::size_t size) {
           return SizeList{std::max(size, std::min(least, ranking.measured))};
         })});
  }
  return mistakes;
}

}  // namespace nucert::harness::diagnose
