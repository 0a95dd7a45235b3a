// Mistakes that have a number, which is measured on the subject before they are tried.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "harness/diagnose/step_mistake.h"
#include "harness/links/links.h"
#include "harness/model/text.h"

namespace nucert::harness::diagnose {
namespace {

using enum Mistake;
using Stage = StepMistake::Stage;
using Unexplained = std::span<const Answer* const>;

// A token that is expected this often stays away about once in 160,000 tries.
constexpr double kSightings = 12;
constexpr std::size_t kMostTokensAsked = 65536;

std::size_t tokens_to_see(double share) {
  return static_cast<std::size_t>(
      std::clamp(kSightings / share, double{kProbeTokens}, double{kMostTokensAsked}));
}

std::string number_text(double value) { return rounded_text(value, 6); }

template <class Test>
bool any_has(Unexplained answers, const Test& test) {
  return std::ranges::any_of(answers,
                             [&](const Answer* answer) { return test(answer->request.settings); });
}

// A hidden cut may be anywhere among the cuts, and may give way to one that the request sets.
std::function<Variants(Variant)> hiding(Link link, double value,
                                        double (*stricter)(double, double)) {
  return [=](const Variant& variant) {
    const reference::LinkRule& rule = reference::rule_of(link);
    Settings settings = variant.settings;
    rule.set(settings, variant.on(link) ? stricter(rule.value(settings), value) : value);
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
      hidden.terms.allowed |= {Departure::kTopKKeepsTies, Departure::kStrictMinP};
    }
    if (variant.on(link)) variants.push_back(variant);
    return variants;
  };
}

double lesser(double a, double b) { return std::min(a, b); }
double greater(double a, double b) { return std::max(a, b); }

StepMistake hidden_top_k(std::size_t top_k, std::size_t length, double widest_top_p) {
  const std::string where =
      length > 0 ? ", on some rows as long as " + std::to_string(length) + " tokens" : "";
  return {{kHiddenTopK, "top-k " + std::to_string(top_k) + " were on" + where,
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

// How many of `head` falling tokens are kept, in a row of this length. Nothing if it is about all:
// random tokens come near the end of a row that is not cut, but need not reach it.
std::optional<std::size_t> depth_of_cut(Prober& prober, std::size_t head, std::size_t length) {
  Probe probe{
      .logits = slope(head, 0.5), .settings = {.top_p = prober.widest_top_p()}, .length = length};
  const std::optional<std::size_t> depth = prober.depth(probe);
  if (!depth || *depth >= head - head / 8) return std::nullopt;
  if (!prober.is_random()) return depth;
  const std::size_t deeper = *depth + *depth / 4;
  probe.tokens = tokens_to_see(1 / static_cast<double>(deeper));
  return std::max(depth, prober.depth(probe));
}

StepMistakes fit_hidden_top_k(Prober& prober, Unexplained answers) {
  constexpr std::size_t kShortestRow = 64;
  constexpr std::size_t kGrowth = 8;
  const auto cut_at = [&](std::size_t depth, std::size_t length) {
    StepMistakes mistakes;
    // A sampler that also drops the crossing token is one short.
    for (const std::size_t top_k : {depth, depth + 1}) {
      if (top_k > 1) mistakes.push_back(hidden_top_k(top_k, length, prober.widest_top_p()));
    }
    return mistakes;
  };
  std::size_t longest = kShortestRow;
  for (const Answer* answer : answers) longest = std::max(longest, answer->row().size());
  longest = std::min(longest, prober.terms().subject.most_vocab);
  for (std::size_t wanted = kShortestRow; wanted < kGrowth * std::max(longest, kShortestRow);
       wanted *= kGrowth) {
    const std::size_t length = std::min(wanted, longest);
    // A shorter row would have shown so small a k, if it applied there.
    if (const auto depth = depth_of_cut(prober, length, 0))
      return cut_at(*depth, *depth < wanted / kGrowth / 2 && wanted > kShortestRow ? length : 0);
  }
  // A kernel may have a path for nuclei of some sizes only, with a buffer that is too small.
  const Answer& last = *answers.back();
  const std::size_t size = Ranking(as_asked(last, prober.terms())).sizes.front();
  const std::size_t length = last.row().size();
  const auto depth = length >= kLongRow ? depth_of_cut(prober, size, length) : std::nullopt;
  return depth ? cut_at(*depth, length) : StepMistakes();
}

// Each ladder of ratios narrows the range that the last one left.
StepMistakes fit_hidden_min_p(Prober& prober, Unexplained /*answers*/) {
  constexpr std::size_t kRungs = 8;
  // Random tokens would have to be many to tell a lighter one from one that is cut.
  Range logs = {prober.is_random() ? -7.0 : -9.0, 0};
  const Range given = logs;
  for (int ladder = 0; ladder < 3; ++ladder) {
    const double rung = (logs.most - logs.least) / kRungs;
    Probe probe{.logits = {0}, .settings = {.top_p = prober.widest_top_p()}};
    for (std::size_t i = 1; i < kRungs; ++i)
      probe.logits.push_back(logs.most - rung * static_cast<double>(i));
    const double total = 1 + (kRungs - 1) * std::exp(probe.logits[1]);
    std::optional<std::size_t> depth = prober.depth(probe);
    if (depth && *depth < kRungs && prober.is_random()) {
      // More tokens, until the first rung that never came would have.
      for (std::size_t before = 0; *depth != before && *depth < kRungs;) {
        before = *depth;
        probe.tokens = tokens_to_see(std::exp(probe.logits[before]) / total);
        depth = std::max(depth, prober.depth(probe));
      }
    }
    if (!depth) return {};
    logs = {logs.most - rung * static_cast<double>(*depth),
            logs.most - rung * static_cast<double>(*depth - 1)};
    if (logs.least <= given.least) return {};
  }
  if (logs.most >= given.most) return {};
  // The rungs were rounded to the row's type.
  const double error = roundoff(prober.form().dtype) * -logs.least + 1e-6;
  const double min_p = roundest({std::exp(logs.least - error), std::exp(logs.most + error)});
  return {{{kHiddenMinP, "min-p " + number_text(min_p) + " were on", min_p},
           Stage::kSettings,
           {},
           hiding(Link::kMinP, min_p, greater),
           // Tokens lie on both sides of it, under one to four leaders.
           [min_p, top_p = prober.widest_top_p()](std::size_t number) {
             Probe probe{.logits = slope(1 + number % 4, -std::log(min_p) / 4),
                         .settings = {.top_p = top_p}};
             const double edge = std::round(4 * std::log(min_p)) / 4;
             if (edge < -0.5) probe.logits.push_back(edge + 0.25);
             for (std::size_t i = 1; i <= 2 + number; ++i)
               probe.logits.push_back(edge - 0.25 - static_cast<double>(i - 1) / 32);
             probe.tokens = tokens_to_see(min_p / 3);
             return probe;
           }}};
}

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

StepMistake scaled_temperature(double scale) {
  return {{kWrongTemperature,
           "the temperature were " + number_text(scale) + " times what was asked", scale},
          Stage::kSettings,
          {},
          editing([scale](Variant& variant) {
            variant.settings.temperature *= scale;
            if (!variant.settings.chain.has(Link::kTemperature))
              variant.settings.chain.add(Link::kTemperature);
          })};
}

// One flip of top_p fits either a shifted threshold or a scaled temperature.
StepMistakes fit_flip(Prober& prober, Unexplained /*answers*/) {
  const double width = std::max(0x1p-14, 4 * roundoff(prober.form().arithmetic()));
  const Pair pair(prober, 0.5);
  if (prober.depth(pair.at(prober, pair.share - width)) == 1 &&
      prober.depth(pair.at(prober, pair.share + width)) == 2)
    return {};
  const std::optional<Range> flip = pair.flip(prober, {0, 1}, width);
  if (!flip) return {};
  const double shift = roundest({pair.share - flip->most, pair.share - flip->least});
  StepMistakes mistakes = {
      {{kThresholdShifted,
        "top_p were " + number_text(std::abs(shift)) + (shift > 0 ? " higher" : " lower"), shift},
       Stage::kThreshold,
       {},
       [shift](Variant variant) {
         Variants variants = {variant};
         variants[0].settings.top_p = std::clamp(variant.settings.top_p + shift, 1e-300, 1.0);
         if (!variant.on(Link::kTopP)) variants.push_back(std::move(variant));
         return variants;
       },
       [shift](std::size_t number) { return beside_a_boundary(number, shift); }}};
  const auto log_odds = [](double share) { return std::log(share / (1 - share)); };
  if (flip->least > 0.5 && prober.form().input == Input::kLogits) {
    mistakes.push_back(
        scaled_temperature(roundest({log_odds(pair.share) / log_odds(flip->most),
                                     log_odds(pair.share) / log_odds(flip->least)})));
  }
  return mistakes;
}

// One token against many that weigh as much together at this temperature.
constexpr std::size_t kLightTokens = 31;
Probe one_against_many(double temperature, double top_p, std::size_t tokens) {
  Values logits(kLightTokens + 1, -temperature * std::log(double{kLightTokens}));
  logits.front() = 0;
  return {
      .logits = logits, .settings = {.top_p = top_p, .temperature = temperature}, .tokens = tokens};
}

// A temperature that comes after the cuts moves none of them, and shows only in frequencies.
StepMistakes fit_temperature_of_draw(Prober& prober, Unexplained /*answers*/) {
  constexpr std::size_t kTokens = 4096;
  constexpr double kStandardErrors = 3;
  if (!prober.is_random() || prober.form().input != Input::kLogits) return {};
  const double top_p = prober.widest_top_p();
  const std::optional<Probed> probed = prober.ask(one_against_many(1, top_p, kTokens));
  if (!probed) return {};
  const std::vector<Id>& tokens = probed->answer.reply.tokens;
  const auto heavy = static_cast<double>(std::ranges::count(tokens, 0));
  const double light = static_cast<double>(tokens.size()) - heavy;
  if (heavy == 0 || light == 0) return {};
  const double gap = std::log(double{kLightTokens});
  const double seen_gap = gap + std::log(heavy / light);
  const double error = kStandardErrors * std::sqrt(1 / heavy + 1 / light);
  if (seen_gap <= error || std::abs(seen_gap - gap) <= error) return {};
  const double seen = roundest({gap / (seen_gap + error), gap / (seen_gap - error)});

  StepMistakes mistakes = {scaled_temperature(seen)};
  const auto add = [&](const std::string& text, double slope, double constant) {
    mistakes.push_back(
        {{kWrongTemperature, text, constant}, Stage::kSettings, {}, editing([=](Variant& variant) {
           variant.settings.temperature =
               std::max(slope * variant.settings.temperature + constant, 0.0);
         })});
  };
  add("the temperature were always " + number_text(seen), 0, seen);
  const double shift = roundest({seen - 1 - 1e-9, seen - 1 + 1e-9});
  add("the temperature were " + number_text(std::abs(shift)) + (shift > 0 ? " higher" : " lower"),
      1, shift);
  for (StepMistake& mistake : mistakes) {
    mistake.aim = [top_p](std::size_t number) {
      return one_against_many(std::array{1.0, 0.5, 1.25}.at(number % 3), top_p,
                              number < 6 ? kTokens / 8 : kTokens);
    };
  }
  return mistakes;
}

StepMistakes fit_hidden_top_p(Prober& prober, Unexplained /*answers*/) {
  // A second token of this weight is kept only if the cut is above the first token's share.
  const auto keeps_both = [&](double share) -> std::optional<bool> {
    const std::optional<std::size_t> depth =
        prober.depth({.logits = {0, std::log((1 - share) / share)},
                      .settings = {.top_p = prober.widest_top_p()},
                      .tokens = tokens_to_see(1 - share)});
    return depth ? std::optional(*depth == 2) : std::nullopt;
  };
  constexpr Range kValues = {0.5, 0.993};
  if (keeps_both(kValues.most) != false) return {};
  const std::optional<Range> range = bisect(kValues, 0.004, [&](double share) {
    const std::optional<bool> both = keeps_both(share);
    return both ? std::optional(!*both) : std::nullopt;
  });
  if (!range) return {};
  const double top_p = roundest({range->least - 0.001, range->most + 0.001});
  return {{{kHiddenTopP, "top_p were never above " + number_text(top_p), top_p},
           Stage::kThreshold,
           {},
           editing([top_p](Variant& variant) {
             variant.settings.top_p = std::min(variant.settings.top_p, top_p);
           }),
           [top_p, widest = prober.widest_top_p()](std::size_t number) {
             return Probe{
                 .logits = slope(5 + 2 * (number % 8), 3 + static_cast<double>(number % 3)),
                 .settings = {.top_p = number % 2 == 0 ? widest : std::midpoint(top_p, 1.0)},
                 .tokens = tokens_to_see((1 - top_p) / 4)};
           }},
          // A server falls back on its default when the setting is lost on the way.
          {{kNoCut, "top_p were ignored, and were always " + number_text(top_p)},
           Stage::kThreshold,
           {},
           editing([top_p](Variant& variant) { variant.settings.top_p = top_p; })}};
}

// The logits shrink with the temperature, so the right answer is the same at each.
StepMistakes fit_least_temperature(Prober& prober, Unexplained answers) {
  constexpr Range kExponents = {-40, -1};
  if (!any_has(answers, [](const Settings& settings) {
        return settings.temperature > 0 && settings.temperature < 0.5;
      }))
    return {};
  const auto turns_right = [&](double gap, std::size_t right) {
    return bisect(kExponents, 0.01, [&](double exponent) -> std::optional<bool> {
      const double temperature = std::exp2(exponent);
      return prober.depth({.logits = {0, -gap * temperature},
                           .settings = {.top_p = 0.7, .temperature = temperature},
                           .tokens = 48}) == right;
    });
  };
  const auto mistake = [](double least, const std::string& text, double instead) {
    return StepMistake{
        {kWrongTemperature, "a temperature below " + number_text(least) + text, least},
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
  };
  if (const std::optional<Range> edge = turns_right(0.5, 2))
    return {mistake(roundest({std::exp2(edge->least), std::exp2(edge->most)}),
                    " meant greedy decoding", 0)};
  // At the floor, a gap of 2 T reaches the odds of 0.7 when T is this share of it.
  const double share = std::log(0.7 / 0.3) / 2;
  const std::optional<Range> edge = turns_right(2, 1);
  if (!edge) return {};
  const double floor = roundest({std::exp2(edge->least) / share, std::exp2(edge->most) / share});
  return {mistake(floor, " were raised to that", floor)};
}

StepMistakes fit_top_p_taken_for_one(Prober& prober, Unexplained answers) {
  if (prober.is_random() ||
      !any_has(answers, [](const Settings& settings) { return settings.top_p > 0.98; }))
    return {};
  // The second token has half of the mass that top_p leaves over.
  const auto pair_at = [](double spare) {
    return Probe{.logits = {0, std::log(spare / 2)},
                 .settings = {.top_p = 1 - spare},
                 .draws = {1 - spare / 4}};
  };
  const std::optional<Range> edge = bisect({-5.5, -1.5}, 0.004, [&](double exponent) {
    return std::optional(prober.depth(pair_at(std::pow(10, exponent))) == 1);
  });
  if (!edge) return {};
  const double spare =
      roundest({std::pow(10, edge->least - 0.004), std::pow(10, edge->most + 0.004)});
  return {{{kNoCut, "top_p were ignored above " + number_text(1 - spare), 1 - spare},
           Stage::kThreshold,
           {},
           editing([spare](Variant& variant) {
             if (variant.settings.top_p > 1 - spare) variant.settings.top_p = 1;
           }),
           [=](std::size_t number) {
             return pair_at(spare * (0.9 - 0.1 * static_cast<double>(number % 6)));
           }}};
}

// The leading token is in the history, and so many others follow it. In odd probes as many precede
// it.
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

StepMistakes fit_window(Prober& prober, Unexplained answers) {
  constexpr std::size_t kLongestWindow = 4096;
  const auto declared = static_cast<std::size_t>(prober.terms().subject.history.window);
  StepMistakes mistakes;
  for (const Link link : kPenalties.members()) {
    if (!any_has(answers,
                 [&](const Settings& settings) { return reference::is_on(link, settings); }))
      continue;
    const auto forgets = [&](std::size_t others) {
      return prober.depth(after_others(link, others, 0)) == 1;
    };
    const std::size_t window =
        forgets(kLongestWindow) ? reference::first_passing(kLongestWindow, forgets) : 0;
    if (window == declared || forgets(0)) continue;
    const std::string text =
        window > 0 ? "only the last " + std::to_string(window) + " tokens" : "the whole history";
    mistakes.push_back({{kWrongHistory, "the penalties read " + text, static_cast<double>(window)},
                        Stage::kSettings,
                        kPenalties,
                        editing([window](Variant& variant) {
                          variant.settings.history.window = static_cast<Id>(window);
                        }),
                        [=](std::size_t number) {
                          const std::size_t shorter = std::min(window - 1, declared - 1) + 1;
                          return after_others(link, shorter, number);
                        }});
    break;
  }
  return mistakes;
}

}  // namespace

std::span<const Fitter> fitters() {
  // The cheapest and the likeliest come first.
  static constexpr std::array<Fitter, 8> kFitters = {
      fit_flip,         fit_hidden_top_k, fit_temperature_of_draw, fit_hidden_min_p,
      fit_hidden_top_p, fit_window,       fit_least_temperature,   fit_top_p_taken_for_one};
  return kFitters;
}

}  // namespace nucert::harness::diagnose
