// Mistakes that show only at an edge: a tie, an equality, or an end of the range of top_p or of the
// draw. Each is confirmed by new cases on that edge, and by controls that lie just off it.
#include <algorithm>
#include <cmath>
#include <set>

#include "harness/deviations/table.h"
#include "harness/links/links.h"
#include "harness/model/text.h"

namespace nucert::harness::diagnose {
namespace {

using Outcome = Variant::Outcome;
using Result = Experiment::Result;
using Stage = Deviation::Stage;
using Probes = std::vector<Probe>;

constexpr std::size_t kEnoughExamples = 3;
constexpr std::size_t kLeastExamples = 2;
// A sum of a few probabilities ends short of 1 about one time in five, so so many rows give two
// examples 99 times in 100.
constexpr std::size_t kRowsForShortSum = 32;
// Enough to see a token that has a fifth of the mass, or to miss one of them, almost surely.
constexpr std::size_t kFewDraws = 96;

Probe probe_of(const Answer& answer) {
  const Case& request = answer.request;
  Probe probe{.logits = answer.row(), .settings = request.settings};
  if (request.settings.input == Input::kProbs) {
    for (double& value : probe.logits) value = std::log(value);
  }
  if (!answer.is_random()) probe.draws = request.draws;
  return probe;
}

// After the probes that were made for a mistake come the failure itself, and its row turned round.
Probes and_witness(Probes probes, const Answer& witness) {
  for (const std::size_t turn : {0, 1, 8}) {
    Probe& probe = probes.emplace_back(probe_of(witness));
    Values& row = probe.logits;
    std::rotate(row.begin(), row.begin() + static_cast<std::ptrdiff_t>(turn % row.size()),
                row.end());
  }
  return probes;
}

// No probe may refute the mistake, and each one that shows it must pass its control.
template <class Control>
bool shows_with_controls(Experiment& experiment, const Probes& probes, const Control& control) {
  std::size_t shown = 0;
  for (const Probe& probe : probes) {
    const Result result = experiment.run(probe);
    if (result == Result::kRefutes || (result == Result::kShows && !control(probe))) return false;
    if (result == Result::kShows && ++shown == kEnoughExamples) break;
  }
  return shown >= kLeastExamples;
}

// A step off an edge that the subject's arithmetic can hold.
double nudge(const Prober& prober) {
  return std::max(0x1p-12, 2 * roundoff(prober.form().arithmetic()));
}

std::function<Variants(Variant)> permitting(Departure departure) {
  return editing([departure](Variant& variant) { variant.terms.allowed.add(departure); });
}

// Rows on which nothing rounds, each with a boundary of its own.
Probes quarters(void (*place)(Probe&, double)) {
  Probes probes;
  for (const auto& [length, boundary] : {std::pair{2, 0.5}, {4, 0.25}, {4, 0.5}, {4, 0.75}})
    place(probes.emplace_back(Probe{.logits = Values(length), .tokens = kFewDraws}), boundary);
  return probes;
}

// A departure only permits a token. To have the mistake, the subject must also give that token its
// full share, and not just let it in now and then.
bool keeps_what_departure_permits(const Experiment& experiment, Departure departure) {
  Variant variant = as_asked(experiment.last(), experiment.prober.terms());
  variant.terms.allowed.add(departure);
  return std::ranges::any_of(Ranking(variant).sizes,
                             [&](std::size_t size) { return experiment.last_kept_just(size); });
}

Deviation strict_comparison(Link link, Departure departure, const Probes& probes) {
  const std::string name(name_of(link));
  return {.cause = {"strict-comparison", name + " were compared with > in place of >=", name},
          .stage = Stage::kTerms,
          .change = permitting(departure),
          .confirm = [link, departure, probes](Experiment& experiment, Deviation&) {
            return shows_with_controls(
                experiment, and_witness(probes, experiment.witness), [&](Probe probe) {
                  if (link == Link::kTopP && !keeps_what_departure_permits(experiment, departure))
                    return false;
                  const reference::LinkRule& rule = reference::rule_of(link);
                  rule.set(probe.settings,
                           rule.value(probe.settings) * (1 - nudge(experiment.prober)));
                  return experiment.run(probe) == Result::kRight;
                });
          }};
}

// The cut falls after the first of the tied tokens, or after the second.
Probes split_ties(Link link) {
  Probes probes;
  for (const auto& [logits, top_p, top_k] : {std::tuple{Values{1, 0, 0}, 0.7, 2},
                                             {{0, 1, 0, 0}, 0.6, 2},
                                             {{0, 0, 1, 0, 0}, 0.6, 3},
                                             {{1, 1, 0}, 0.3, 1}}) {
    probes.push_back(
        {.logits = logits,
         .settings = link == Link::kTopP ? Settings{.top_p = top_p} : Settings{.top_k = top_k}});
  }
  return probes;
}

Deviation tie_mistake(Cause cause, Departure departure, const Probes& probes) {
  return {.cause = std::move(cause),
          .stage = Stage::kTerms,
          .change = permitting(departure),
          .confirm = [probes, departure](Experiment& experiment, Deviation&) {
            // A sort may be unstable only on some rows, so the failure's own row is tried too. Its
            // top_p is moved off any boundary, where > for >= would look the same.
            Probes all =
                departure == Departure::kAnyTie ? and_witness(probes, experiment.witness) : probes;
            for (Probe& probe : std::span(all).subspan(probes.size())) {
              if (probe.settings.top_p < 1) probe.settings.top_p *= 1 - nudge(experiment.prober);
              probe.draws.clear();  // They were aimed at edges, where other mistakes show.
              // A wrong edit can make a tie, or fail to make one.
              probe.logits = reference::edited(probe.logits, probe.settings);
              for (const Link edit : kEdits.members()) reference::turn_off(edit, probe.settings);
            }
            return shows_with_controls(experiment, all, [&](Probe probe) {
              if (departure != Departure::kAnyTie &&
                  !keeps_what_departure_permits(experiment, departure))
                return false;
              const Values apart = slope(probe.logits.size(), 0.25);
              std::transform(apart.begin(), apart.end(), probe.logits.begin(), probe.logits.begin(),
                             std::plus<>());
              // A narrow type may round them together again.
              return experiment.run(probe) != Result::kRefutes;
            });
          }};
}

// A sampler that is left with nothing returns an empty set, fails, or draws from NaN.
std::function<Variants(Variant)> emptied_up_to(double most_top_p) {
  return [most_top_p](const Variant& variant) {
    const Ranking ranking(variant);
    const double top_p = variant.settings.top_p;
    const bool one_token = std::ranges::find(ranking.sizes, 1) != ranking.sizes.end();
    Variants variants = {variant};
    if (top_p < 1 && ((one_token && top_p <= most_top_p) || top_p <= ranking.tolerance))
      variants.emplace_back(variant).outcome = Outcome::kAnyToken;
    return variants;
  };
}

bool is_nothing(const Answer& answer, const Terms& terms) {
  Variant nothing = as_asked(answer, terms);
  nothing.outcome = Outcome::kNothing;
  return allows(nothing, answer);
}

// Whether the last answer, to this probe, came from an empty nucleus. Tokens do if they have
// nothing to do with the row: they stay as it is turned round, or ignore a token that is far ahead.
bool came_from_nothing(Experiment& experiment, Probe probe) {
  const Answer first = experiment.last();
  if (is_nothing(first, experiment.prober.terms())) return true;
  const std::set<Id> tokens(first.reply.tokens.begin(), first.reply.tokens.end());
  std::rotate(probe.logits.begin(), probe.logits.begin() + 1, probe.logits.end());
  if (tokens.size() > 1) *std::max_element(probe.logits.begin(), probe.logits.end()) += 30;
  const Result result = experiment.run(probe);
  return tokens.size() > 1
             ? result == Result::kShows
             : result != Result::kNotAsked && experiment.last().reply.tokens == first.reply.tokens;
}

// Walks down from everyday values of top_p, so that the first example is the most believable.
bool confirm_empty_nucleus(Experiment& experiment, Deviation& mistake) {
  const std::vector<Values> rows = {{0, 2, 1}, {0, -1, 1.5, 0.5, -0.5}, {0, 0.125, 0.25, 0.375}};
  Probes probes;
  for (const double top_p : {0.5, 0.3, 0.1, 0.01, 1e-3, 1e-4, 1e-6, 1e-8, 1e-12, 1e-17, 1e-30}) {
    for (const Values& row : rows)
      probes.push_back(
          {.logits = row, .settings = {.top_p = top_p}, .tokens = 16, .slack = kEverydaySlack});
  }
  // The failure's own row may have ties, and a token that stays as those are turned round proves
  // nothing. Nor does a top_p that is above its control's.
  constexpr double kControlTopP = 0.98;
  if (experiment.witness.request.settings.top_p < kControlTopP &&
      is_nothing(experiment.witness, experiment.prober.terms()))
    probes = and_witness(probes, experiment.witness);
  double largest_top_p = 0;
  const bool shown = shows_with_controls(experiment, probes, [&](Probe probe) {
    largest_top_p = std::max(largest_top_p, probe.settings.top_p);
    if (!came_from_nothing(experiment, probe)) return false;
    probe.settings.top_p = kControlTopP;
    return experiment.run(probe) == Result::kRight;
  });
  mistake = empty_nucleus(std::strtod(rounded_text(largest_top_p, 2).c_str(), nullptr));
  // A sampler that fails whenever one token is left fails at a top_p of 1 too.
  return shown && experiment.run({.logits = {-200, 0}, .tokens = 16}) != Result::kRefutes;
}

Variants when_the_sum_ends_short(const Variant& variant) {
  Variants variants = {variant};
  if (variant.settings.top_p < 1 - Ranking(variant).tolerance - 1e-15) return variants;
  variants.emplace_back(variant).settings.top_p = std::numeric_limits<double>::min();
  variants.emplace_back(variant).outcome = Outcome::kNothing;
  return variants;
}

bool confirm_threshold_never_reached(Experiment& experiment, Deviation& /*mistake*/) {
  Probes probes;
  for (const double top_p : {1.0, experiment.prober.form().last_draw()}) {
    for (std::size_t number = 0; number < kRowsForShortSum; ++number)
      probes.push_back({.logits = everyday_probe(number, {}).logits,
                        .settings = {.top_p = top_p},
                        .tokens = 64});
  }
  // To end more than one unit short, a sum needs more terms.
  for (std::size_t number = 0; number < kRowsForShortSum; ++number) {
    Random random(number);
    Probe& probe = probes.emplace_back(probes.back());
    probe.logits.resize(32);
    for (double& logit : probe.logits) logit = random.normal();
  }
  bool failed = false;
  const bool shown = shows_with_controls(experiment, probes, [&](Probe probe) {
    failed = experiment.last().reply.kind != Reply::Kind::kAnswer;
    probe.settings.top_p = 0.97;
    return experiment.run(probe) == Result::kRight;
  });
  // A sampler that refuses such a top_p on every row has not been let down by its sum.
  return shown && (!failed || std::any_of(probes.begin(), probes.begin() + kRowsForShortSum,
                                          [&](const Probe& probe) {
                                            return experiment.run(probe) == Result::kRight;
                                          }));
}

bool confirm_inclusive_draw(Experiment& experiment, Deviation& /*mistake*/) {
  Probes probes = quarters([](Probe& probe, double draw) { probe.draws = {draw}; });
  // A draw of 0 equals the cumulative probability of a first token that was cut.
  for (const Values& row : {Values{0, 2, 1}, Values{-1, 0, 2, 1.5}})
    probes.push_back({.logits = row, .settings = {.top_p = 0.7}, .draws = {0}});
  return shows_with_controls(experiment, probes, [&](Probe probe) {
    probe.draws[0] += nudge(experiment.prober);
    return experiment.run(probe) == Result::kRight;
  });
}

bool confirm_wrong_fallback(Experiment& experiment, Deviation& /*mistake*/) {
  Probes probes;
  for (std::size_t number = 0; number < 4 * kRowsForShortSum; ++number) {
    probes.push_back(everyday_probe(number, {}));
    probes.back().draws = {experiment.prober.form().last_draw()};
  }
  return shows_with_controls(experiment, probes, [&](Probe probe) {
    probe.draws[0] = 1 - nudge(experiment.prober);
    return experiment.run(probe) == Result::kRight;
  });
}

// The tokens that are cut weigh nothing, so no wrong nucleus can account for one of them. A nucleus
// of one token often has a path of its own, so one of three is tried too.
bool confirm_cut_token_drawn(Experiment& experiment, Deviation& /*mistake*/) {
  const Answer& witness = experiment.witness;
  Probe probe{.logits = {-40, 0, -41},
              .settings = {.top_p = 0.5},
              .tokens = std::clamp<std::size_t>(witness.request.tokens_due(), 1024, 25'000),
              .length = witness.row().size()};
  for (int attempt = 0; attempt < 8; ++attempt) {
    if (attempt == 4) {
      probe.logits = {-40, 0, -41, -0.25, -0.5};
      probe.settings.top_p = 0.9;
    }
    if (const Result result = experiment.run(probe); result != Result::kRight)
      return result == Result::kShows;
    // Each token that is cut is another chance for it.
    probe.length = std::max<std::size_t>(probe.length, 32768);
  }
  return false;
}

Variants when_a_mask_is_near(const Variant& variant) {
  // Smaller masks than this are not in use.
  constexpr double kHighestMask = -50;
  const auto [least, most] = std::minmax_element(variant.row.begin(), variant.row.end());
  Variants variants = {variant};
  if (*least == -INFINITY && (*most < kHighestMask || variant.settings.temperature > -kHighestMask))
    variants.emplace_back(variant).outcome = Outcome::kAnything;
  return variants;
}

bool confirm_finite_mask(Experiment& experiment, Deviation& /*mistake*/) {
  Probes probes;
  for (const double level : {-1e3, -6e4, -1e6, -1e10, -1e21, -1e37}) {
    for (const Values& row : {Values{level, -INFINITY}, Values{-INFINITY, level}})
      probes.push_back({.logits = row, .settings = {.top_p = 0.9}, .tokens = 16});
  }
  return shows_with_controls(experiment, probes, [&](Probe probe) {
    const Id masked = std::isinf(probe.logits[0]) ? 0 : 1;
    if (std::ranges::count(experiment.last().reply.tokens, masked) == 0) return false;
    probe.logits[1 - masked] = 0;
    return experiment.run(probe) == Result::kRight;
  });
}

}  // namespace

Deviation empty_nucleus(double largest_top_p) {
  // The values that are tried are up to five decades apart, and other rows round differently.
  return {.cause = {"empty-nucleus", "nothing need be kept at a small top_p", largest_top_p},
          .stage = Stage::kEdge,
          .change = emptied_up_to(std::sqrt(largest_top_p) + largest_top_p),
          .confirm = confirm_empty_nucleus};
}

Deviations edge_mistakes(const Form& form) {
  Probes any_ties = split_ties(Link::kTopP);
  for (const Probe& probe : split_ties(Link::kTopK)) any_ties.push_back(probe);
  Deviations mistakes = {
      empty_nucleus(1),
      {.cause = {"threshold-never-reached",
                 "a sum that never passes top_p meant greedy decoding, or an error"},
       .stage = Stage::kEdge,
       .change = when_the_sum_ends_short,
       .confirm = confirm_threshold_never_reached},
      strict_comparison(Link::kTopP, Departure::kStrictThreshold,
                        quarters([](Probe& probe, double top_p) { probe.settings.top_p = top_p; })),
      tie_mistake({"ties-kept", "top_p kept every token that ties with the last one kept", "top_p"},
                  Departure::kTopPKeepsTies, split_ties(Link::kTopP)),
      tie_mistake({"ties-kept", "top_k kept every token that ties with the last one kept", "top_k"},
                  Departure::kTopKKeepsTies, split_ties(Link::kTopK)),
      tie_mistake({"tie-order", "tied tokens were not ranked by lowest ID"}, Departure::kAnyTie,
                  any_ties),
      strict_comparison(
          Link::kMinP, Departure::kStrictMinP,
          quarters([](Probe& probe, double /*unused*/) { probe.settings.min_p = 1; })),
      {.cause = {"finite-mask",
                 "a mask were a finite logit, which a low enough row does not outweigh"},
       .stage = Stage::kEdge,
       .change = when_a_mask_is_near,
       .confirm = confirm_finite_mask}};
  if (form.maps_draws()) {
    mistakes.push_back(
        {.cause = {"inclusive-draw", "a cumulative probability that equals the draw were enough"},
         .stage = Stage::kDraw,
         .change = editing([](Variant& variant) {
           variant.inclusive_draw = true;
           variant.judged_draws.least = std::numeric_limits<double>::denorm_min();
         }),
         .confirm = confirm_inclusive_draw});
    mistakes.push_back(
        {.cause = {"wrong-fallback",
                   "a draw above the last cumulative probability did not give the last kept token"},
         .stage = Stage::kDraw,
         .change = editing(
             [](Variant& variant) { variant.judged_draws.most = 1 - Ranking(variant).tolerance; }),
         .confirm = confirm_wrong_fallback});
  }
  if (form.is_random()) {
    mistakes.push_back(
        {.cause = {"cut-token-drawn",
                   "the draw now and then took a token that was cut, however little it weighs"},
         .stage = Stage::kDraw,
         .change = editing([](Variant& variant) { variant.strays = true; }),
         .confirm = confirm_cut_token_drawn});
  }
  return mistakes;
}

}  // namespace nucert::harness::diagnose
