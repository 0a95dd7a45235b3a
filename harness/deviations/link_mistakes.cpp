// Mistakes in the links: their order and their settings.
#include <algorithm>
#include <cmath>
#include <set>

#include "harness/deviations/table.h"
#include "harness/links/links.h"

namespace nucert::harness::diagnose {
namespace {

using Stage = Deviation::Stage;
using Order = std::vector<Link>;

// Whether it matters which of two links comes first. Sums commute, and top-k and min-p keep the
// same tokens whatever the other has cut.
bool interact(Link a, Link b) {
  const EnumSet<Link> pair = {a, b};
  if (reference::is_edit(a)) return pair.has(Link::kRepetitionPenalty);
  return pair.has(Link::kTopP) || pair == EnumSet{Link::kTemperature, Link::kMinP};
}

// The links of `order` take each other's places in the chain.
Chain reordered(const Chain& chain, const Order& order) {
  Order present = order;
  std::erase_if(present, [&](Link link) { return !chain.has(link); });
  Chain result = Chain::none();
  auto next = present.begin();
  for (const Link link : chain)
    result.add(std::ranges::find(order, link) == order.end() ? link : *next++);
  return result;
}

Cause order_cause(const Chain& chain, const Order& shown, EnumSet<Link> offered,
                  const std::string& swaps) {
  std::vector<std::string> names;
  std::string list;
  for (const Link link : chain) {
    if (!offered.has(link)) continue;
    names.push_back(text_of(link));
    if (std::ranges::find(shown, link) != shown.end())
      list += (list.empty() ? "" : ", ") + names.back();
  }
  return {"link-order", swaps + (shown.size() > 2 ? ", in the order " + list : ""), names};
}

// One mistake for each order that behaves differently, those with the fewest swaps first.
void add_orders(Deviations& mistakes, const Chain& chain, EnumSet<Link> offered, bool edits) {
  Order order;
  std::ranges::copy_if(chain, std::back_inserter(order), [&](Link link) {
    return offered.has(link) && reference::is_edit(link) == edits;
  });
  const auto declared = [&](Link a, Link b) { return chain.precedes(a, b); };
  struct Candidate {
    Order order;
    std::size_t inversions = 0;
    std::set<std::pair<Link, Link>> swaps;
  };
  std::vector<Candidate> candidates;
  while (std::next_permutation(order.begin(), order.end(), declared)) {
    Candidate& candidate = candidates.emplace_back(Candidate{order});
    for (std::size_t second = 1; second < order.size(); ++second) {
      for (const Link first : std::span(order).first(second)) {
        if (declared(first, order[second])) continue;
        ++candidate.inversions;
        if (interact(first, order[second])) candidate.swaps.emplace(first, order[second]);
      }
    }
  }
  std::ranges::stable_sort(candidates, {}, [](const Candidate& one) {
    return std::pair(one.swaps.size(), one.inversions);
  });
  std::set<std::set<std::pair<Link, Link>>> seen = {{}};
  for (const Candidate& candidate : candidates) {
    if (!seen.insert(candidate.swaps).second) continue;
    EnumSet<Link> links;
    std::string swaps;
    for (const auto& [first, second] : candidate.swaps) {
      links |= {first, second};
      swaps +=
          swaps.empty() ? text_of(first) + " ran before " : " and " + text_of(first) + " before ";
      swaps += text_of(second);
    }
    mistakes.push_back(
        reordering(order_cause(reordered(chain, candidate.order), candidate.order, offered, swaps),
                   candidate.order));
    mistakes.back().links = links;
  }
}

Variants tempering_the_draw_again(const Variant& variant) {
  const Ranking ranking(variant);
  Values weights = ranking.weights;
  for (double& weight : weights)
    weight = std::pow(weight / ranking.weights[0], 1 / variant.settings.final_temperature());
  Variants variants;
  for (const std::size_t size : ranking.sizes) {
    variants.push_back(drawing(
        variant, {ranking.ids.begin(), ranking.ids.begin() + static_cast<std::ptrdiff_t>(size)},
        weights, ranking.tolerance));
  }
  return variants;
}

void add_temperature_mistakes(Deviations& mistakes) {
  const auto add = [&](const char* text, const char* value, double power) {
    mistakes.push_back({{"wrong-temperature", text, value},
                        Stage::kSettings,
                        {Link::kTemperature},
                        editing([power](Variant& variant) {
                          double& temperature = variant.settings.temperature;
                          if (temperature > 0)
                            temperature = std::clamp(std::pow(temperature, power), 1e-300, 1e300);
                        })});
  };
  mistakes.push_back(
      {{"wrong-temperature", "a temperature of 0 were 1, and not greedy decoding", "not greedy"},
       Stage::kSettings,
       {Link::kTemperature},
       editing([](Variant& variant) {
         if (variant.settings.greedy()) variant.settings.temperature = 1;
       }),
       [](std::size_t number) {
         Probe probe = everyday_probe(number, {});
         probe.settings.temperature = 0;
         return probe;
       }});
  add("the temperature were applied twice", "squared", 2);
  add("logits were multiplied by the temperature, and not divided", "inverse", -1);
  mistakes.push_back(
      {{"wrong-temperature", "the temperature were applied again at the draw", "squared", "draw"},
       Stage::kDraw,
       {Link::kTemperature},
       tempering_the_draw_again});
}

// A branch for one link, or for none, forgets another.
void add_skipped_links(Deviations& mistakes, EnumSet<Link> offered) {
  const auto add = [&](EnumSet<Link> skipped, const std::string& name, EnumSet<Link> others,
                       const std::string& when, const std::string& how, auto holds,
                       void (*arrange)(Settings&)) {
    const EnumSet<Link> links = others | skipped;
    mistakes.push_back({{"ignored-setting", name + " were ignored " + when, name, how},
                        Stage::kSettings,
                        links,
                        editing([skipped, holds](Variant& variant) {
                          if (!holds(variant)) return;
                          for (const Link link : skipped.members())
                            reference::turn_off(link, variant.settings);
                        })});
    if (arrange == nullptr) return;
    mistakes.back().aim = [links, arrange](std::size_t number) {
      Probe probe = everyday_probe(number, links);
      // The probes that are not chosen stay as they are, and the link must work on them.
      if (number % 4 != 0) arrange(probe.settings);
      return probe;
    };
  };
  for (const Link link : (offered - EnumSet{Link::kTopP}).members()) {
    for (const Link other : (offered - EnumSet{link, Link::kTopP}).members()) {
      if (reference::is_edit(link) != reference::is_edit(other)) continue;
      add(
          {link}, text_of(link), {other}, "whenever " + text_of(other) + " is on",
          "with-" + text_of(other), [other](const Variant& variant) { return variant.on(other); },
          nullptr);
    }
    if (reference::is_edit(link)) continue;
    add(
        {link}, text_of(link), {}, "when no other cut is on", "alone",
        [link](const Variant& variant) {
          return !links_on(variant.settings)
                      .has_any(EnumSet{Link::kTopK, Link::kTopP, Link::kMinP} - EnumSet{link});
        },
        [](Settings& settings) { settings.top_p = 1; });
  }
  for (const auto& [edits, name] :
       {std::pair{EnumSet{Link::kLogitBias}, "logit_bias"}, {kPenalties, "penalties"}}) {
    if (!offered.has_any(edits)) continue;
    add(
        edits & offered, name, {}, "in greedy decoding", "greedy",
        [](const Variant& variant) { return variant.settings.greedy(); },
        [](Settings& settings) { settings.temperature = 0; });
  }
}

// The variant with only the first links of its chain.
Variant beginning_of(Variant variant, std::size_t links) {
  variant.settings.chain = variant.settings.chain.first(links);
  variant.settings.logprobs.reset();
  variant.settings = reference::in_effect(variant.settings);
  return variant;
}

// It may or may not renormalise what earlier cuts left, and may or may not keep the best token.
Variants with_absolute_min_p(const Variant& variant) {
  const Variant before = beginning_of(variant, variant.settings.chain.position(Link::kMinP));
  const Values left = distribution(before, variant.row.size());
  Variants variants;
  for (const double top :
       {*std::max_element(left.begin(), left.end()), Ranking(before).weights[0]}) {
    variants.emplace_back(variant).settings.min_p = std::min(variant.settings.min_p / top, 1.0);
    if (top >= variant.settings.min_p) continue;
    variants.emplace_back(variant).outcome = Variant::Outcome::kNothing;
    variants.emplace_back(variant).settings.top_p = std::numeric_limits<double>::min();
  }
  return variants;
}

// Min-p keeps so many tokens more than it should. Top-k stands in for it and for the cuts before
// it, since no threshold can split a tie.
std::function<Variants(Variant)> resizing_min_p(Id more) {
  return [more](const Variant& variant) {
    const Chain& chain = variant.settings.chain;
    const std::size_t place = chain.position(Link::kMinP);
    const auto sizes_after = [&](std::size_t links) {
      return Ranking(beginning_of(variant, links)).sizes;
    };
    const Id most = variant.on(Link::kTopK) && chain.precedes(Link::kMinP, Link::kTopK)
                        ? variant.settings.top_k
                        : INT64_MAX;
    const std::vector<std::size_t> right_sizes = sizes_after(place + 1);
    Variants variants;
    for (const std::size_t reached : sizes_after(place)) {
      for (const std::size_t right : right_sizes) {
        Settings& settings = variants.emplace_back(variant).settings;
        settings.top_k = std::clamp<Id>(static_cast<Id>(right) + more, 1,
                                        std::min(static_cast<Id>(reached), most));
        settings.min_p = 0;
        if (chain.precedes(Link::kTopP, Link::kMinP)) settings.top_p = 1;
        settings.chain = with_link_at(chain, Link::kTopK, place);
      }
    }
    return variants;
  };
}

// After top-p, min-p seldom has a token left to cut.
Probe cut_by_min_p_alone(std::size_t number) {
  Probe probe = everyday_probe(number, {Link::kMinP});
  probe.settings.top_p = 1;
  probe.logits.push_back(std::ranges::max(probe.logits) + std::log(probe.settings.min_p) - 0.5);
  return probe;
}

}  // namespace

Deviation reordering(Cause cause, const std::vector<Link>& order) {
  return {std::move(cause), Stage::kSettings, {}, editing([order](Variant& variant) {
            variant.settings.chain = reordered(variant.settings.chain, order);
          })};
}

Deviations link_mistakes(const Form& form) {
  const Description& subject = form.terms->subject;
  const Chain chain = subject.chain.value_or(Chain());
  const bool logits = form.input == Input::kLogits;
  // A kept set cannot tell a temperature that comes last from one that is ignored. Tokens can, so
  // the temperature is left to them if the subject gives any.
  const bool kept_sets = form.op == Op::kNucleus;
  const bool tokens_elsewhere = kept_sets && subject.row_ops() != EnumSet{Op::kNucleus};
  const EnumSet<Link> offered = links_offered(subject) -
                                (tokens_elsewhere ? EnumSet{Link::kTemperature} : EnumSet<Link>()) -
                                (logits ? EnumSet<Link>() : kEdits | EnumSet{Link::kTemperature});
  Deviations mistakes;
  add_orders(mistakes, chain, offered, false);
  for (Deviation& order : mistakes) {
    if (kept_sets && order.cause.text.find("before temperature") != std::string::npos)
      order.cause.text += " (kept sets cannot show whether the temperature then applies at all)";
  }
  add_orders(mistakes, chain, offered, true);
  for (const Link link : (offered - EnumSet{Link::kTopP}).members()) {
    mistakes.push_back({{"ignored-setting", text_of(link) + " were ignored", text_of(link)},
                        Stage::kSettings,
                        {link},
                        [link](Variant variant) {
                          Variants variants = {variant};
                          reference::turn_off(link, variants[0].settings);
                          // Greedy decoding usually has a branch of its own.
                          if (link == Link::kTemperature && variant.settings.greedy())
                            variants.push_back(std::move(variant));
                          return variants;
                        }});
  }
  for (const Id more : {1, -1}) {
    mistakes.push_back(
        {{"top-k-off-by-one",
          more > 0 ? "top_k kept one token too many" : "top_k kept one token too few",
          static_cast<double>(more)},
         Stage::kSettings,
         {Link::kTopK},
         editing([more](Variant& variant) {
           Id& top_k = variant.settings.top_k;
           top_k = std::max<Id>(std::min(top_k, static_cast<Id>(kMostTokens)) + more, 1);
         })});
    mistakes.push_back(
        {{"min-p-off-by-one",
          more > 0 ? "min_p kept one token too many" : "min_p kept one token too few",
          static_cast<double>(more)},
         Stage::kCut,
         {Link::kMinP},
         resizing_min_p(more),
         cut_by_min_p_alone});
  }
  mistakes.push_back(
      {{"absolute-min-p", "min_p were a probability, and not a share of the largest one"},
       Stage::kThreshold,
       {Link::kMinP},
       with_absolute_min_p});
  mistakes.push_back(
      {{"min-p-on-logits",
        "min_p were a share of the largest logit, and not of the largest probability",
        {},
        "masked"},
       Stage::kThreshold,
       {Link::kMinP},
       editing([](Variant& variant) {
         const double top = std::ranges::max(reference::edited(variant.row, variant.settings));
         double& min_p = variant.settings.min_p;
         min_p = std::min(
             std::exp((min_p - 1) * top / variant.settings.temperature_at(Link::kMinP)), 1.0);
       })});
  add_temperature_mistakes(mistakes);
  add_edit_mistakes(mistakes, form, offered);
  add_skipped_links(mistakes, offered);
  if (!kept_sets && (subject.logprobs || form.terms->has(Feature::kAnyChain)))
    add_logprob_mistakes(mistakes, chain, offered);
  std::erase_if(mistakes,
                [&](const Deviation& mistake) { return !(mistake.links - offered).empty(); });
  return mistakes;
}

}  // namespace nucert::harness::diagnose
