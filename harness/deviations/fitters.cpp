// The experiments that measure the number of a mistake that has one.
#include <algorithm>
#include <cmath>

#include "harness/deviations/fitted_mistakes.h"
#include "harness/links/links.h"

namespace nucert::harness::diagnose {
namespace {

using Unexplained = std::span<const Answer* const>;

template <class Test>
bool any_has(Unexplained answers, const Test& test) {
  return std::ranges::any_of(answers,
                             [&](const Answer* answer) { return test(answer->request.settings); });
}

// How many of `head` falling tokens are kept, in a row of this length. Nothing if it is about all:
// random tokens come near the end of a row that is not cut, but need not reach it.
std::optional<std::size_t> depth_of_cut(Prober& prober, std::size_t head, std::size_t length) {
  Probe probe{.logits = slope(head, 0.5),
              .settings = {.top_p = prober.form().widest_top_p()},
              .length = length};
  const std::optional<std::size_t> depth = prober.depth(probe);
  if (!depth || *depth >= head - head / 8) return std::nullopt;
  if (!prober.form().is_random()) return depth;
  const std::size_t deeper = *depth + *depth / 4;
  probe.tokens = tokens_to_see(1 / static_cast<double>(deeper));
  return std::max(depth, prober.depth(probe));
}

Deviations fit_hidden_top_k(Prober& prober, Unexplained answers) {
  constexpr std::size_t kShortestRow = 64;
  constexpr std::size_t kGrowth = 8;
  const auto cut_at = [&](std::size_t depth, std::size_t length) {
    Deviations mistakes;
    // A sampler that also drops the crossing token is one short.
    for (const std::size_t top_k : {depth, depth + 1}) {
      if (top_k > 1) mistakes.push_back(hidden_top_k(top_k, length, prober.form()));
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
  return depth ? cut_at(*depth, length) : Deviations();
}

// Each ladder of ratios narrows the range that the last one left.
Deviations fit_hidden_min_p(Prober& prober, Unexplained /*answers*/) {
  constexpr std::size_t kRungs = 8;
  // Random tokens would have to be many to tell a lighter one from one that is cut.
  Range logs = {prober.form().is_random() ? -7.0 : -9.0, 0};
  const Range given = logs;
  for (int ladder = 0; ladder < 3; ++ladder) {
    const double rung = (logs.most - logs.least) / kRungs;
    Probe probe{.logits = {0}, .settings = {.top_p = prober.form().widest_top_p()}};
    for (std::size_t i = 1; i < kRungs; ++i)
      probe.logits.push_back(logs.most - rung * static_cast<double>(i));
    const double total = 1 + (kRungs - 1) * std::exp(probe.logits[1]);
    std::optional<std::size_t> depth = prober.depth(probe);
    if (depth && *depth < kRungs && prober.form().is_random()) {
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
  return {hidden_min_p(min_p, prober.form())};
}

// One flip of top_p fits either a shifted threshold or a scaled temperature.
Deviations fit_flip(Prober& prober, Unexplained /*answers*/) {
  const double width = std::max(0x1p-14, 4 * roundoff(prober.form().arithmetic()));
  const Pair pair(prober, 0.5);
  if (prober.depth(pair.at(prober, pair.share - width)) == 1 &&
      prober.depth(pair.at(prober, pair.share + width)) == 2)
    return {};
  const std::optional<Range> flip = pair.flip(prober, {0, 1}, width);
  if (!flip) return {};
  const double shift = roundest({pair.share - flip->most, pair.share - flip->least});
  Deviations mistakes = {shifted_top_p(shift)};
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
Deviations fit_temperature_of_draw(Prober& prober, Unexplained /*answers*/) {
  constexpr std::size_t kTokens = 4096;
  constexpr double kStandardErrors = 3;
  if (!prober.form().is_random() || prober.form().input != Input::kLogits) return {};
  const double top_p = prober.form().widest_top_p();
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

  Deviations mistakes = {scaled_temperature(seen), fixed_temperature(seen),
                         shifted_temperature(roundest({seen - 1 - 1e-9, seen - 1 + 1e-9}))};
  for (Deviation& mistake : mistakes) {
    mistake.aim = [top_p](std::size_t number) {
      return one_against_many(std::array{1.0, 0.5, 1.25}.at(number % 3), top_p,
                              number < 6 ? kTokens / 8 : kTokens);
    };
  }
  return mistakes;
}

Deviations fit_hidden_top_p(Prober& prober, Unexplained /*answers*/) {
  // A second token of this weight is kept only if the cut is above the first token's share.
  const auto keeps_both = [&](double share) -> std::optional<bool> {
    const std::optional<std::size_t> depth =
        prober.depth({.logits = {0, std::log((1 - share) / share)},
                      .settings = {.top_p = prober.form().widest_top_p()},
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
  return {hidden_top_p(top_p, prober.form()), fixed_top_p(top_p)};
}

// The logits shrink with the temperature, so the right answer is the same at each.
Deviations fit_least_temperature(Prober& prober, Unexplained answers) {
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
  if (const std::optional<Range> edge = turns_right(0.5, 2))
    return {least_temperature(roundest({std::exp2(edge->least), std::exp2(edge->most)}), 0)};
  // At the floor, a gap of 2 T reaches the odds of 0.7 when T is this share of it.
  const double share = std::log(0.7 / 0.3) / 2;
  const std::optional<Range> edge = turns_right(2, 1);
  if (!edge) return {};
  const double floor = roundest({std::exp2(edge->least) / share, std::exp2(edge->most) / share});
  return {least_temperature(floor, floor)};
}

Deviations fit_top_p_taken_for_one(Prober& prober, Unexplained answers) {
  if (prober.form().is_random() ||
      !any_has(answers, [](const Settings& settings) { return settings.top_p > 0.98; }))
    return {};
  const std::optional<Range> edge = bisect({-5.5, -1.5}, 0.004, [&](double exponent) {
    return std::optional(prober.depth(pair_with_spare_mass(std::pow(10, exponent))) == 1);
  });
  if (!edge) return {};
  const double spare =
      roundest({std::pow(10, edge->least - 0.004), std::pow(10, edge->most + 0.004)});
  return {top_p_ignored_above(1 - spare)};
}

Deviations fit_window(Prober& prober, Unexplained answers) {
  constexpr std::size_t kLongestWindow = 4096;
  const auto declared = static_cast<std::size_t>(prober.terms().subject.history.window);
  for (const Link link : kPenalties.members()) {
    if (!any_has(answers,
                 [&](const Settings& settings) { return reference::is_on(link, settings); }))
      continue;
    const auto forgets = [&](std::size_t others) {
      return prober.depth(after_others(link, others, 0)) == 1;
    };
    // Short histories come first, since a server may not take the long ones.
    std::size_t window = 0;
    for (std::size_t most = 16; most <= kLongestWindow && window == 0; most *= 4)
      window = forgets(most) ? reference::first_passing(most, forgets) : 0;
    if (window == declared || forgets(0)) continue;
    return {history_window(window, link, prober.form())};
  }
  return {};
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
