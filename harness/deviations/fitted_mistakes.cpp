#include "harness/deviations/fitted_mistakes.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "harness/links/links.h"
#include "harness/model/text.h"

namespace nucert::harness::diagnose {
namespace {

using Stage = Deviation::Stage;

// A token that is expected this often stays away about once in 160,000 tries.
constexpr double kSightings = 12;
constexpr std::size_t kMostTokensAsked = 65536;

std::string number_text(double value) { return rounded_text(value, 6); }

std::string shift_text(double shift) {
  return number_text(std::abs(shift)) + (shift > 0 ? " higher" : " lower");
}

// A hidden cut may be anywhere among the cuts, and may give way to one that the request sets.
std::function<Variants(Variant)> hiding(Link link, double value,
                                        double (*stricter)(double, double)) {
  return [=](const Variant& variant) {
    const reference::LinkRule& rule = reference::rule_of(link);
    Settings settings = variant.settings;
    // The request's own cut then hides it, and must be right in its place and at its edge.
    if (variant.on(link) && stricter(rule.value(settings), value) == rule.value(settings))
      return Variants{variant};
    rule.set(settings, value);
    const Chain chain = with_link_at(settings.chain, link, settings.chain.position(link));
    std::vector<Chain> chains = {chain};
    for (std::size_t position = 0; position < chain.size(); ++position) {
      if (chain[position] != link && !reference::is_edit(chain[position]) &&
          variant.on(chain[position]))
        chains.push_back(with_link_at(chain, link, position));
    }
    Variants variants;
    for (const Chain& order : chains) {
      settings.chain = order;
      Variant& hidden = variants.emplace_back(variant);
      hidden.settings = settings;
      hidden.terms.allowed.add_if(Departure::kTopKKeepsTies, link == Link::kTopK);
      hidden.terms.allowed.add_if(Departure::kStrictMinP, link == Link::kMinP);
    }
    if (variant.on(link)) variants.push_back(variant);
    return variants;
  };
}

double lesser(double a, double b) { return std::min(a, b); }
double greater(double a, double b) { return std::max(a, b); }

// Top-p's own mistakes are as fine as their number, so these probes overlook nothing.
Probe beside_a_boundary(std::size_t number, double shift) {
  Probe probe = everyday_probe(number, {});
  probe.slack = 0;
  if (std::abs(shift) > 0.03) return probe;
  const Ranking ranking({probe.logits, probe.settings, Dtype::kF64, {}});
  const auto nucleus =
      std::span(ranking.weights).first(std::min(ranking.sizes[0], ranking.ids.size() - 1));
  probe.settings.top_p =
      std::accumulate(nucleus.begin(), nucleus.end(), 0.0) - shift * (number % 2 == 0 ? 0.6 : 0.9);
  return probe;
}

Deviation linear_temperature(Cause cause, double slope, double constant) {
  return {std::move(cause), Stage::kSettings, {}, editing([=](Variant& variant) {
            Settings& settings = variant.settings;
            settings.temperature = std::max(slope * settings.temperature + constant, 0.0);
            if (!settings.chain.has(Link::kTemperature)) settings.chain.add(Link::kTemperature);
          })};
}

}  // namespace

std::size_t tokens_to_see(double share) {
  return static_cast<std::size_t>(
      std::clamp(kSightings / share, double{kProbeTokens}, double{kMostTokensAsked}));
}

Probe pair_with_spare_mass(double spare) {
  return {.logits = {0, std::log(spare / 2)},
          .settings = {.top_p = 1 - spare},
          .draws = {1 - spare / 4}};
}

Probe after_others(Link link, std::size_t others, std::size_t number) {
  Probe probe{.logits = {2, 1.5 - 0.125 * static_cast<double>(number % 3), -2},
              .settings = {.top_p = 0.3, .output_tokens = std::vector<Id>(others + 1, 2)},
              .tokens = 4};
  std::vector<Id>& history = probe.settings.output_tokens;
  history[0] = 0;
  history.insert(history.begin(), number % 2 * (others + 1), 2);
  // A window forgets a token at any strength, and a penalty that only fades with age does not.
  reference::rule_of(link).set(probe.settings, number % 4 < 2 ? 2 : 6);
  return probe;
}

Deviation hidden_top_k(std::size_t top_k, std::size_t length, const Form& form) {
  const double widest_top_p = form.widest_top_p();
  const std::string where =
      length > 0 ? ", on some rows as long as " + std::to_string(length) + " tokens" : "";
  return {{"hidden-top-k", "top-k " + std::to_string(top_k) + " were on" + where,
           static_cast<double>(top_k)},
          Stage::kSettings,
          {},
          hiding(Link::kTopK, static_cast<double>(top_k), lesser),
          [=](std::size_t number) {
            const std::size_t head = top_k + (top_k / 2 + 2) * (1 + number % 3);
            Probe probe{.logits = slope(head, number % 2 == 0 ? 0.5 : 1.5),
                        .settings = {.top_p = number % 4 == 3   ? widest_top_p
                                              : number % 4 == 2 ? 0.95
                                                                : 0.9},
                        .tokens = std::clamp(4 * top_k, kProbeTokens, kMostTokensAsked),
                        .length = length};
            if (number > 0) Random(number).shuffle(probe.logits);
            return probe;
          }};
}

Deviation hidden_min_p(double min_p, const Form& form) {
  return {{"hidden-min-p", "min-p " + number_text(min_p) + " were on", min_p},
          Stage::kSettings,
          {},
          hiding(Link::kMinP, min_p, greater),
          // Tokens lie on both sides of it, under one to four leaders.
          [min_p, top_p = form.widest_top_p()](std::size_t number) {
            Probe probe{.logits = slope(1 + number % 4, -std::log(min_p) / 4),
                        .settings = {.top_p = top_p}};
            const double edge = std::round(4 * std::log(min_p)) / 4;
            if (edge < -0.5) probe.logits.push_back(edge + 0.25);
            for (std::size_t i = 1; i <= 2 + number; ++i)
              probe.logits.push_back(edge - 0.25 - static_cast<double>(i - 1) / 32);
            probe.tokens = tokens_to_see(min_p / 3);
            return probe;
          }};
}

Deviation hidden_top_p(double top_p, const Form& form) {
  return {{"hidden-top-p", "top_p were never above " + number_text(top_p), top_p},
          Stage::kThreshold,
          {},
          editing([top_p](Variant& variant) {
            variant.settings.top_p = std::min(variant.settings.top_p, top_p);
          }),
          [top_p, widest = form.widest_top_p()](std::size_t number) {
            return Probe{
                .logits = slope(5 + 2 * (number % 8), 3 + static_cast<double>(number % 3)),
                .settings = {.top_p = number % 2 == 0 ? widest : std::midpoint(top_p, 1.0)},
                .tokens = tokens_to_see((1 - top_p) / 4)};
          }};
}

// A server falls back on its default when the setting is lost on the way.
Deviation fixed_top_p(double top_p) {
  return {{"no-cut", "top_p were ignored, and were always " + number_text(top_p), top_p, "always"},
          Stage::kThreshold,
          {},
          editing([top_p](Variant& variant) { variant.settings.top_p = top_p; })};
}

Deviation shifted_top_p(double shift) {
  return {{"threshold-shifted", "top_p were " + shift_text(shift), shift},
          Stage::kThreshold,
          {},
          [shift](Variant variant) {
            Variants variants = {variant};
            variants[0].settings.top_p = std::clamp(variant.settings.top_p + shift, 1e-300, 1.0);
            if (!variant.on(Link::kTopP)) variants.push_back(std::move(variant));
            return variants;
          },
          [shift](std::size_t number) { return beside_a_boundary(number, shift); }};
}

// The bound itself may be compared either way, and in a narrower type.
Deviation top_p_ignored_above(double top_p) {
  return {
      {"no-cut", "top_p were ignored above " + number_text(top_p), top_p},
      Stage::kThreshold,
      {},
      [top_p](const Variant& variant) {
        Variants variants;
        const double excess = variant.settings.top_p - top_p;
        if (excess > -roundoff(Dtype::kF32)) variants.emplace_back(variant).settings.top_p = 1;
        if (excess < roundoff(Dtype::kF32)) variants.push_back(variant);
        return variants;
      },
      [top_p](std::size_t number) {
        return pair_with_spare_mass((1 - top_p) * (0.9 - 0.1 * static_cast<double>(number % 6)));
      }};
}

Deviation scaled_temperature(double scale) {
  return linear_temperature(
      {"wrong-temperature", "the temperature were " + number_text(scale) + " times what was asked",
       scale, "times"},
      scale, 0);
}

Deviation fixed_temperature(double temperature) {
  return linear_temperature(
      {"wrong-temperature", "the temperature were always " + number_text(temperature), temperature,
       "always"},
      0, temperature);
}

Deviation shifted_temperature(double shift) {
  return linear_temperature(
      {"wrong-temperature", "the temperature were " + shift_text(shift), shift, "plus"}, 1, shift);
}

Deviation least_temperature(double least, double instead) {
  const bool greedy = instead == 0;
  return {{"wrong-temperature",
           "a temperature below " + number_text(least) +
               (greedy ? " meant greedy decoding" : " were raised to that"),
           least, greedy ? "" : "floor"},
          Stage::kSettings,
          {Link::kTemperature},
          editing([=](Variant& variant) {
            double& temperature = variant.settings.temperature;
            if (temperature > 0 && temperature < least) temperature = instead;
          }),
          [least](std::size_t number) {
            Probe probe = everyday_probe(number, {});
            probe.settings.temperature = least / static_cast<double>(2 + number % 4);
            for (double& logit : probe.logits) logit *= probe.settings.temperature;
            return probe;
          }};
}

Deviation history_window(std::size_t window, Link link, const Form& form) {
  const auto declared = static_cast<std::size_t>(form.terms->subject.history.window);
  const std::string text =
      window > 0 ? "only the last " + std::to_string(window) + " tokens" : "the whole history";
  return {{"wrong-history", "the penalties read " + text, static_cast<double>(window)},
          Stage::kSettings,
          kPenalties,
          editing([window](Variant& variant) {
            variant.settings.history.window = static_cast<Id>(window);
          }),
          [=](std::size_t number) {
            const std::size_t shorter = std::min(window - 1, declared - 1) + 1;
            return after_others(link, shorter, number);
          }};
}

Deviations fitted_deviations(double value, const Form& form) {
  Deviations all;
  const auto add = [&](const Deviations& more) { all.insert(all.end(), more.begin(), more.end()); };
  if (std::abs(value) < 1) add({shifted_top_p(value)});
  if (std::isfinite(value)) add({shifted_temperature(value)});
  if (value > 0 && std::isfinite(value))
    add({scaled_temperature(value), fixed_temperature(value), least_temperature(value, 0),
         least_temperature(value, value)});
  if (value > 0 && value <= 1)
    add({hidden_min_p(value, form), hidden_top_p(value, form), fixed_top_p(value),
         top_p_ignored_above(value), empty_nucleus(value)});
  if (value >= 0 && value <= kMostTokens && value == std::floor(value)) {
    const auto count = static_cast<std::size_t>(value);
    add({history_window(count, Link::kRepetitionPenalty, form)});
    if (count > 0) add({hidden_top_k(count, 0, form)});
  }
  return all;
}

}  // namespace nucert::harness::diagnose
