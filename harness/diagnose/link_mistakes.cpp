// Mistakes in the links: their order, their settings, the edits and the log-probabilities.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <set>

#include "harness/diagnose/step_mistake.h"
#include "harness/links/links.h"

namespace nucert::harness::diagnose {
namespace {

using enum Mistake;
using reference::TokenEdit;
using Stage = StepMistake::Stage;
using Order = std::vector<Link>;

std::string text_of(Link link) { return std::string(name_of(link)); }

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
  return {kLinkOrder, swaps + (shown.size() > 2 ? ", in the order " + list : ""), names};
}

// One mistake for each order that behaves differently, those with the fewest swaps first.
void add_orders(StepMistakes& mistakes, const Chain& chain, EnumSet<Link> offered, bool edits) {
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
        {order_cause(reordered(chain, candidate.order), candidate.order, offered, swaps),
         Stage::kSettings, links, editing([order = candidate.order](Variant& variant) {
           variant.settings.chain = reordered(variant.settings.chain, order);
         })});
  }
}

// A change to what one edit does to a logit. All the edits are then put as one bias, so that the
// judge still allows for their rounding and still knows the raw row.
template <class Apply>
std::function<Variants(Variant)> misediting(EnumSet<Link> wrong, Apply apply) {
  return editing([wrong, apply](Variant& variant) {
    Settings& settings = variant.settings;
    Values row = variant.row;
    for (const Link link : settings.chain) {
      if (!reference::is_edit(link) || !variant.on(link)) continue;
      for (const TokenEdit& edit : reference::rule_of(link).edits(settings, row.size())) {
        double& logit = row[edit.token];
        logit = wrong.has(link) && std::isfinite(logit) ? apply(edit, logit, variant)
                                                        : edit.applied_to(logit);
      }
    }
    for (const Link link : kEdits.members()) reference::turn_off(link, settings);
    for (std::size_t id = 0; id < row.size(); ++id) {
      if (row[id] != variant.row[id])
        settings.logit_bias.push_back({static_cast<Id>(id), row[id] - variant.row[id]});
    }
    settings.chain = with_link_at(settings.chain, Link::kLogitBias, 0);
  });
}

void add_penalty_mistakes(StepMistakes& mistakes) {
  const auto add = [&](Mistake id, Link link, const std::string& text, auto apply) {
    mistakes.push_back({{id, text, text_of(link)}, Stage::kRow, {link}, misediting({link}, apply)});
  };
  const Link repetition = Link::kRepetitionPenalty;
  add(kPenaltySign, repetition,
      "repetition_penalty divided negative logits too, which makes them more likely",
      [](const TokenEdit& edit, double logit, const Variant&) { return logit / edit.operand; });
  add(kPenaltySign, repetition,
      "repetition_penalty multiplied positive logits too, which makes them more likely",
      [](const TokenEdit& edit, double logit, const Variant&) { return logit * edit.operand; });
  add(kPenaltySign, repetition,
      "repetition_penalty multiplied positive logits and divided negative ones",
      [](const TokenEdit& edit, double logit, const Variant&) {
        return logit > 0 ? logit * edit.operand : logit / edit.operand;
      });
  for (const Link link : {Link::kPresencePenalty, Link::kFrequencyPenalty, Link::kLogitBias}) {
    add(kPenaltySign, link, text_of(link) + " had the opposite sign",
        [](const TokenEdit& edit, double logit, const Variant&) {
          return edit.masks ? edit.applied_to(logit) : logit - edit.operand;
        });
  }
  add(kPenaltySign, repetition, "repetition_penalty left negative logits alone",
      [](const TokenEdit& edit, double logit, const Variant&) {
        return logit > 0 ? logit / edit.operand : logit;
      });
  add(kWrongBias, Link::kLogitBias, "a bias replaced its logit",
      [](const TokenEdit& edit, double, const Variant&) { return edit.operand; });
  add(kWrongBias, Link::kLogitBias, "a bias were added twice",
      [](const TokenEdit& edit, double logit, const Variant&) { return logit + 2 * edit.operand; });
  add(kPenaltyCount, Link::kFrequencyPenalty,
      "frequency_penalty did not count the first time that a token came",
      [](const TokenEdit& edit, double logit, const Variant&) {
        return logit + edit.operand - edit.operand / edit.count;
      });
  mistakes.push_back({{kPenaltiesSwapped, "presence_penalty and frequency_penalty were swapped"},
                      Stage::kSettings,
                      {Link::kPresencePenalty, Link::kFrequencyPenalty},
                      editing([](Variant& variant) {
                        std::swap(variant.settings.presence_penalty,
                                  variant.settings.frequency_penalty);
                      })});
  add(kPenaltyCount, repetition, "repetition_penalty applied once for each time that a token came",
      [](const TokenEdit& edit, double logit, const Variant&) {
        return logit * std::pow(edit.operand, logit > 0 ? -edit.count : edit.count);
      });
  add(kPenaltyCount, Link::kPresencePenalty,
      "presence_penalty applied once for each time that a token came",
      [](const TokenEdit& edit, double logit, const Variant&) {
        return logit + edit.operand * edit.count;
      });
  add(kPenaltyCount, Link::kFrequencyPenalty,
      "frequency_penalty applied only once, however often a token came",
      [](const TokenEdit& edit, double logit, const Variant&) {
        return logit + edit.operand / edit.count;
      });
  add(kPenaltyAfterSoftmax, repetition, "repetition_penalty divided probabilities, and not logits",
      [](const TokenEdit& edit, double logit, const Variant&) {
        return logit - std::log(edit.operand);
      });
  mistakes.push_back(
      {{kPenaltyAfterSoftmax, "repetition_penalty applied to log-probabilities, and not logits",
        text_of(repetition)},
       Stage::kSettings,
       {repetition},
       editing([](Variant& variant) {
         const double top = *std::max_element(variant.row.begin(), variant.row.end());
         double sum = 0;
         for (const double logit : variant.row) sum += std::exp(logit - top);
         for (double& logit : variant.row) logit = logit - top - std::log(sum);
       })});
}

// A test such as `penalty > 0` skips the settings that reward a token.
StepMistake ignoring_rewards(Link link) {
  const reference::LinkRule& rule = reference::rule_of(link);
  return {{kIgnoredSetting, text_of(link) + " were ignored below " + (rule.off == 0 ? "0" : "1"),
           text_of(link)},
          Stage::kSettings,
          {link},
          editing([&rule](Variant& variant) {
            rule.set(variant.settings, std::max(rule.value(variant.settings), rule.off));
          }),
          [&rule, link](std::size_t number) {
            Probe probe = everyday_probe(number, {link});
            const double value = rule.value(probe.settings);
            // The probes that are not chosen keep their penalty, which must then still work.
            if (number % 4 != 0) rule.set(probe.settings, rule.off == 0 ? -value : 1 / value);
            return probe;
          }};
}

// The cuts choose from the row as it was given, and the edits only reweigh what they keep.
StepMistake editing_last(Link link) {
  return {{kLinkOrder, "the cuts ran before " + text_of(link),
           std::vector{text_of(Link::kTopP), text_of(link)}},
          Stage::kCut,
          {link},
          [link](const Variant& variant) {
            Variant unedited = variant;
            reference::turn_off(link, unedited.settings);
            if (!unedited.is_valid()) return Variants{variant};
            const Ranking cut(unedited);
            const Ranking edited(variant);
            Values by_id(variant.row.size());
            for (std::size_t place = 0; place < edited.ids.size(); ++place)
              by_id[edited.ids[place]] = edited.weights[place];
            Variants variants;
            for (const std::size_t size : cut.sizes) {
              const std::vector<Id> ids(cut.ids.begin(),
                                        cut.ids.begin() + static_cast<std::ptrdiff_t>(size));
              Values weights(size);
              std::ranges::transform(ids, weights.begin(), [&](Id id) { return by_id[id]; });
              variants.push_back(drawing(variant, ids, weights, edited.tolerance));
            }
            return variants;
          }};
}

void add_history_mistakes(StepMistakes& mistakes, const HistoryRules& declared) {
  const std::array<std::pair<Link, Reads HistoryRules::*>, 3> penalties = {
      {{Link::kRepetitionPenalty, &HistoryRules::repetition_penalty},
       {Link::kPresencePenalty, &HistoryRules::presence_penalty},
       {Link::kFrequencyPenalty, &HistoryRules::frequency_penalty}}};
  for (const auto& [link, reads] : penalties) {
    const bool all = declared.*reads == Reads::kOutput;
    mistakes.push_back(
        {{kWrongHistory,
          text_of(link) + (all ? " read the prompt too" : " did not read the prompt"),
          all ? "all" : "output"},
         Stage::kSettings,
         {link},
         editing([member = reads, all](Variant& variant) {
           variant.settings.history.*member = all ? Reads::kAll : Reads::kOutput;
         })});
  }
  mistakes.push_back({{kWrongHistory, "repetition_penalty read only the prompt", "prompt"},
                      Stage::kSettings,
                      {Link::kRepetitionPenalty},
                      editing([](Variant& variant) { variant.settings.output_tokens.clear(); })});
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

void add_temperature_mistakes(StepMistakes& mistakes, EnumSet<Link> offered) {
  const auto add = [&](const char* text, const char* value, double power) {
    mistakes.push_back({{kWrongTemperature, text, value},
                        Stage::kSettings,
                        {Link::kTemperature},
                        editing([power](Variant& variant) {
                          double& temperature = variant.settings.temperature;
                          if (temperature > 0)
                            temperature = std::clamp(std::pow(temperature, power), 1e-300, 1e300);
                        })});
  };
  mistakes.push_back(
      {{kWrongTemperature, "a temperature of 0 were 1, and not greedy decoding", "not greedy"},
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
      {{kWrongTemperature, "the temperature were applied again at the draw", "squared"},
       Stage::kDraw,
       {Link::kTemperature},
       tempering_the_draw_again});
  const EnumSet<Link> sums = (kEdits - EnumSet{Link::kRepetitionPenalty}) & offered;
  std::vector<EnumSet<Link>> choices = {sums};
  for (const Link link : sums.members()) choices.push_back({link});
  for (const EnumSet<Link> late : choices) {
    if (late.empty() || !offered.has(Link::kTemperature)) continue;
    std::vector<std::string> order = {text_of(Link::kTemperature)};
    std::string list;
    for (const Link link : late.members())
      list += (list.empty() ? "" : " and ") + order.emplace_back(text_of(link));
    mistakes.push_back(
        {{kLinkOrder, "temperature ran before " + list, order},
         Stage::kRow,
         late | EnumSet{Link::kTemperature},
         misediting(late, [](const TokenEdit& edit, double logit, const Variant& variant) {
           return logit + edit.operand * variant.settings.final_temperature();
         })});
  }
}

// It may or may not renormalise what earlier cuts left, and may or may not keep the best token.
Variants with_absolute_min_p(const Variant& variant) {
  Variant before = variant;
  const Chain& chain = variant.settings.chain;
  before.settings.chain = chain.first(chain.position(Link::kMinP));
  before.settings.logprobs.reset();
  before.settings = reference::in_effect(before.settings);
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

void add_logprob_mistakes(StepMistakes& mistakes, const Chain& chain, EnumSet<Link> offered) {
  const auto add = [&](Cause cause, std::function<Variants(Variant)> change) {
    // Each link is on in half of the probes, so that every two points come apart.
    const auto aim = [offered](std::size_t number) {
      const std::uint64_t some = number == 0 ? 0 : Random(number).next();
      Probe probe = everyday_probe(number, offered & EnumSet<Link>::from_bits(some));
      probe.tokens = 8;
      probe.settings.logprobs = static_cast<Point>(number % 2 + kLinkCount);
      return probe;
    };
    mistakes.push_back(
        {std::move(cause), Stage::kSettings, {}, std::move(change), aim, nullptr, true});
  };
  std::vector<Point> points = {Point::kFinal, Point::kRaw};
  for (const Link link : chain) {
    if (offered.has(link)) points.push_back(reference::point_after(link));
  }
  for (const Point point : points) {
    const std::string name(name_of(point));
    const std::string where = point == Point::kRaw     ? "from the raw logits"
                              : point == Point::kFinal ? "after every link"
                                                       : "just after " + name;
    add({kLogProbabilityPoint, "log-probabilities were taken " + where, name},
        editing([point](Variant& variant) {
          if (point >= Point::kRaw || variant.settings.chain.has(static_cast<Link>(point)))
            variant.settings.logprobs = point;
        }));
  }
  const auto add_base = [&](Cause cause, double (*reported)(double), double (*to_logprob)(double)) {
    add(std::move(cause), editing([=](Variant& variant) {
          variant.reported = reported;
          variant.to_logprob = to_logprob;
        }));
  };
  add_base(
      {kLogProbabilityBase, "log-probabilities were logarithms to base 2", 2.0},
      [](double x) { return x / std::numbers::ln2; },
      [](double x) { return x * std::numbers::ln2; });
  add_base(
      {kLogProbabilityBase, "log-probabilities were logarithms to base 10", 10.0},
      [](double x) { return x / std::numbers::ln10; },
      [](double x) { return x * std::numbers::ln10; });
  add_base(
      {kLogProbabilityBase, "probabilities were reported in place of their logarithms", "none"},
      [](double x) { return std::exp(x); }, [](double x) { return std::log(x); });
}

}  // namespace

StepMistakes link_mistakes(const Prober& prober) {
  const Description& subject = prober.terms().subject;
  const Chain chain = subject.chain.value_or(Chain());
  const bool logits = prober.form().input == Input::kLogits;
  // A kept set cannot tell a temperature that comes last from one that is ignored. Tokens can, so
  // the temperature is left to them if the subject gives any.
  const bool kept_sets = prober.form().op == Op::kNucleus;
  const bool tokens_elsewhere = kept_sets && subject.row_ops() != EnumSet{Op::kNucleus};
  const EnumSet<Link> offered = links_offered(subject) -
                                (tokens_elsewhere ? EnumSet{Link::kTemperature} : EnumSet<Link>()) -
                                (logits ? EnumSet<Link>() : kEdits | EnumSet{Link::kTemperature});
  StepMistakes mistakes;
  add_orders(mistakes, chain, offered, false);
  for (StepMistake& order : mistakes) {
    if (kept_sets && order.cause.text.find("before temperature") != std::string::npos)
      order.cause.text += " (kept sets cannot show whether the temperature then applies at all)";
  }
  add_orders(mistakes, chain, offered, true);
  for (const Link link : (offered - EnumSet{Link::kTopP}).members()) {
    mistakes.push_back({{kIgnoredSetting, text_of(link) + " were ignored", text_of(link)},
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
        {{kTopKOffByOne,
          more > 0 ? "top_k kept one token too many" : "top_k kept one token too few",
          static_cast<double>(more)},
         Stage::kSettings,
         {Link::kTopK},
         editing([more](Variant& variant) {
           Id& top_k = variant.settings.top_k;
           top_k = std::max<Id>(std::min(top_k, static_cast<Id>(kMostTokens)) + more, 1);
         })});
  }
  mistakes.push_back(
      {{kAbsoluteMinP, "min_p were a probability, and not a share of the largest one"},
       Stage::kThreshold,
       {Link::kMinP},
       with_absolute_min_p});
  mistakes.push_back(
      {{kMinPOnLogits,
        "min_p were a share of the largest logit, and not of the largest probability"},
       Stage::kThreshold,
       {Link::kMinP},
       editing([](Variant& variant) {
         const double top = std::ranges::max(reference::edited(variant.row, variant.settings));
         double& min_p = variant.settings.min_p;
         min_p = std::min(
             std::exp((min_p - 1) * top / variant.settings.temperature_at(Link::kMinP)), 1.0);
       })});
  add_temperature_mistakes(mistakes, offered);
  add_penalty_mistakes(mistakes);
  for (const Link link : kEdits.members()) {
    if (kPenalties.has(link)) mistakes.push_back(ignoring_rewards(link));
    if (!kept_sets) mistakes.push_back(editing_last(link));
  }
  add_history_mistakes(mistakes, subject.history);
  if (prober.form().op != Op::kNucleus &&
      (subject.logprobs || prober.terms().has(Feature::kAnyChain)))
    add_logprob_mistakes(mistakes, chain, offered);
  std::erase_if(mistakes,
                [&](const StepMistake& mistake) { return !(mistake.links - offered).empty(); });
  return mistakes;
}

}  // namespace nucert::harness::diagnose
