// Mistakes in how a token is drawn from a right nucleus.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "harness/deviations/table.h"

namespace nucert::harness::diagnose {
namespace {

using Stage = Deviation::Stage;

// The kept tokens in rank order, with their probabilities before the nucleus is renormalised.
struct Nucleus {
  std::vector<Id> ids;
  Values weights;
  double mass() const { return std::accumulate(weights.begin(), weights.end(), 0.0); }
};

template <class Reweigh>
std::function<Variants(Variant)> reweighing(Reweigh reweigh) {
  return [reweigh](const Variant& variant) {
    const Ranking ranking(variant);
    const auto measured = std::span(ranking.weights).first(ranking.measured);
    const double total = std::accumulate(measured.begin(), measured.end(), 0.0);
    Variants variants;
    for (const std::size_t size : ranking.sizes) {
      Nucleus nucleus;
      for (std::size_t place = 0; place < size; ++place) {
        nucleus.ids.push_back(ranking.ids[place]);
        nucleus.weights.push_back(ranking.weights[place] / total);
      }
      reweigh(nucleus, variant);
      variants.push_back(drawing(variant, nucleus.ids, nucleus.weights, ranking.tolerance));
    }
    return variants;
  };
}

// A draw beyond the nucleus's mass falls to the last token of the scan.
void leave_unnormalised(Nucleus& nucleus, const Variant& variant) {
  const auto last = variant.settings.scan == Scan::kRank
                        ? nucleus.ids.end() - 1
                        : std::max_element(nucleus.ids.begin(), nucleus.ids.end());
  nucleus.weights[last - nucleus.ids.begin()] += std::max(1 - nucleus.mass(), 0.0);
}

Variants returning_ranks(const Variant& variant) {
  Variant ranks = variant;
  const Ranking ranking(variant);
  ranks.labels.assign(variant.row.size(), -1);
  for (std::size_t place = 0; place < ranking.ids.size(); ++place)
    ranks.labels[ranking.ids[place]] = static_cast<Id>(place);
  return {ranks};
}

// A cut token has a probability of 0, and so a weight of 1 after a second softmax.
auto second_softmax(bool renormalised, bool whole_row) {
  return [=](Nucleus& nucleus, const Variant& variant) {
    const double mass = renormalised ? nucleus.mass() : 1;
    for (double& weight : nucleus.weights) weight = std::exp(weight / mass);
    std::vector<bool> kept(variant.row.size());
    for (const Id id : nucleus.ids) kept[id] = true;
    for (std::size_t id = 0; whole_row && id < kept.size(); ++id) {
      if (kept[id]) continue;
      nucleus.ids.push_back(static_cast<Id>(id));
      nucleus.weights.push_back(1);
    }
  };
}

// A mask is multiplied in, or filled with 0, so a cut token stays with a logit of 0.
void give_cut_tokens_logit_0(Nucleus& nucleus, const Variant& variant) {
  if (!variant.has_logits() || variant.settings.greedy()) return;
  const Ranking ranking(variant);
  const double weight =
      nucleus.weights[0] *
      std::exp(
          std::clamp(-ranking.logits[0] / variant.settings.final_temperature(), -600.0, 600.0));
  std::vector<bool> kept(variant.row.size());
  for (const Id id : nucleus.ids) kept[id] = true;
  for (std::size_t id = 0; id < kept.size(); ++id) {
    if (kept[id]) continue;
    nucleus.ids.push_back(static_cast<Id>(id));
    nucleus.weights.push_back(weight);
  }
}

// The same, where the threshold of min-p is a share of the largest logit too.
Variants zeroing_logits_under_min_p(Variant variant) {
  if (!variant.has_logits() || variant.settings.greedy()) return {std::move(variant)};
  const double min_p = std::exchange(variant.settings.min_p, 0);
  const Ranking ranking(variant);
  const double temperature = variant.settings.final_temperature();
  return reweighing([&](Nucleus& nucleus, const Variant&) {
    const std::size_t kept = nucleus.ids.size();
    const double top = std::max(ranking.logits[0], 0.0);
    nucleus.ids = ranking.ids;
    nucleus.weights.resize(nucleus.ids.size());
    for (std::size_t place = 0; place < nucleus.ids.size(); ++place) {
      const double logit = ranking.logits[place];
      const bool stays = place < kept && logit >= min_p * ranking.logits[0];
      nucleus.weights[place] = std::exp(((stays ? logit : 0) - top) / temperature);
    }
  })(variant);
}

// Frequencies differ most where one token is far ahead and little is cut.
Probe steep(std::size_t number) {
  Probe probe = everyday_probe(number, {});
  if (number % 2 == 1) {
    for (double& logit : probe.logits) logit *= 2;
  }
  return probe;
}

}  // namespace

Deviations draw_mistakes(const Form& form) {
  Deviations mistakes = {{{"always-greedy", "the most probable token were always taken"},
                          Stage::kDraw,
                          {},
                          editing([](Variant& variant) {
                            variant.settings.top_k = 1;
                            if (!variant.settings.chain.has(Link::kTopK))
                              variant.settings.chain.add(Link::kTopK);
                          })}};
  if (form.op == Op::kNucleus && !form.terms->subject.watched) return mistakes;
  mistakes.insert(
      mistakes.end(),
      {{{"rank-for-id",
         "the token's position in the sorted row were returned in place of its ID",
         {},
         "drawn"},
        Stage::kDraw,
        {},
        returning_ranks},
       {{"draw-not-renormalised",
         "the draw were compared with probabilities that were not rescaled to the nucleus"},
        Stage::kDraw,
        {},
        reweighing(leave_unnormalised)},
       {{"uniform-draw", "every kept token were equally likely"},
        Stage::kDraw,
        {},
        reweighing([](Nucleus& nucleus, const Variant&) { std::ranges::fill(nucleus.weights, 1); }),
        steep}});
  mistakes.push_back(
      {{"finite-mask", "the logits of cut tokens were set to 0, and not to minus infinity", 0.0},
       Stage::kDraw,
       {},
       reweighing(give_cut_tokens_logit_0)});
  mistakes.push_back(
      {{"min-p-on-logits",
        "min_p were a share of the largest logit, and the logits under that were set to 0",
        {},
        "zeroed"},
       Stage::kDraw,
       {Link::kMinP},
       zeroing_logits_under_min_p});
  for (const bool whole_row : {true, false}) {
    for (const bool renormalised : {true, false}) {
      mistakes.push_back(
          {{"softmax-twice",
            std::string("the draw took probabilities for logits") +
                (whole_row ? ", so that cut tokens come back" : ""),
            {},
            std::string(whole_row ? "draw-from-row" : "draw") + (renormalised ? "" : "-unscaled")},
           Stage::kDraw,
           {},
           reweighing(second_softmax(renormalised, whole_row)),
           steep});
    }
  }
  if (form.maps_draws()) {
    const bool by_id = form.scan == Scan::kId;
    mistakes.push_back({{"wrong-scan-order",
                         by_id ? "the draw scanned the nucleus by rank, and not by ID"
                               : "the draw scanned the nucleus by ID, and not by rank",
                         by_id ? "rank" : "id"},
                        Stage::kSettings,
                        {},
                        editing([by_id](Variant& variant) {
                          variant.settings.scan = by_id ? Scan::kRank : Scan::kId;
                        })});
  }
  return mistakes;
}

}  // namespace nucert::harness::diagnose
