// Mistakes in the softmax, and in the types that hold its values.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "harness/deviations/table.h"
#include "harness/links/links.h"

namespace nucert::harness::diagnose {
namespace {

using Result = Experiment::Result;
using Stage = Deviation::Stage;

// Takes the edits and the temperature into the row.
void apply_to_row(Variant& variant) {
  variant.row = reference::edited(variant.row, variant.settings);
  for (double& logit : variant.row) logit /= variant.settings.final_temperature();
  for (const Link link : kEdits.members()) reference::turn_off(link, variant.settings);
  if (!variant.settings.greedy()) variant.settings.temperature = 1;
}

// A second softmax may or may not bring masked tokens back.
Variants with_second_softmax(Variant variant) {
  const Ranking ranking(variant);
  apply_to_row(variant);
  variant.settings.input = Input::kLogits;
  Variants variants;
  for (const double masked : {-INFINITY, 0.0F}) {
    std::ranges::fill(variant.row, masked);
    for (std::size_t place = 0; place < ranking.ids.size(); ++place)
      variant.row[ranking.ids[place]] = ranking.weights[place];
    variants.push_back(variant);
  }
  return variants;
}

// A value of the type can be compared with top_p, with top_p rounded to the type, or with
// 1 - top_p so rounded. Each puts the flip on a multiple of a quarter of the type's spacing, which
// is its roundoff between 0.5 and 1. If only the probabilities or the weights are narrow, the flip
// is their ratio.
bool is_flip_of(Dtype type, double share, Range flip, double wide_roundoff) {
  const double grid = roundoff(type) / 4;
  const double first = round_to(type, share);
  flip = {flip.least - 4 * wide_roundoff, flip.most + 4 * wide_roundoff};
  return flip.has(std::round(flip.least / grid) * grid) ||
         flip.has(std::round(flip.most / grid) * grid) ||
         flip.has(first / (first + round_to(type, 1 - share))) ||
         flip.has(1 / (1 + round_to(type, 1 / share - 1)));
}

// Each flip is found to a 32nd of the type's spacing, so by chance it fits about one time in six,
// and all five fit once in 8,000 times.
bool flips_fit(Experiment& experiment, Dtype type, bool by_draw) {
  Prober& prober = experiment.prober;
  const double spacing = roundoff(type);
  for (const double gap : {0.5, 0.25, 0.75, 0.375, 0.625}) {
    const Pair pair(prober, gap);
    const std::optional<Range> flip = pair.flip(
        prober, {pair.share - 4 * spacing, pair.share + 4 * spacing}, spacing / 31, by_draw);
    if (!flip || !is_flip_of(type, pair.share, *flip, roundoff(prober.form().arithmetic())))
      return false;
    // A type that is 8 times finer could not put it this far off.
    const double near_end = flip->least > pair.share ? flip->least : flip->most;
    if (std::abs(near_end - pair.share) > spacing / 8)
      experiment.run(pair.at(prober, near_end, by_draw));
  }
  return !experiment.examples.empty();
}

// How far from the threshold the true sum can be where a rounded running sum crosses it. Each
// addition errs by at most a rounding of its result, and by at most the share that it adds.
double error_at_crossing(const Values& shares, double threshold, double unit) {
  double exact = 0;
  Range rounded = {0, 0};
  double error = 0;
  for (const double share : shares) {
    exact += share;
    rounded = {std::max(rounded.least, (rounded.least + share) * (1 - unit)),
               std::min(rounded.most + 2 * share, (rounded.most + share) * (1 + unit))};
    if (rounded.has(threshold)) error = std::max(error, std::abs(exact - threshold));
  }
  return error;
}

// The judge's worst case for a narrow type allows any answer on a few dozen tokens, and so would
// excuse any other fault. This bound takes the softmax to round each value once, as libraries do
// that compute in a wider type, and only the running sum to round at every token.
double error_of_narrow_sums(const Variant& variant, Dtype type) {
  // A weight, the total, their ratio, two for a renormalisation, and top_p or the draw.
  constexpr double kRoundings = 6;
  const double unit = roundoff(type);
  const Ranking ranking(variant);
  const double top_p = variant.settings.top_p;
  Values shares(ranking.cut_weights.data(), ranking.cut_weights.data() + ranking.measured);
  const double total = std::reduce(shares.begin(), shares.end());
  // Log-probabilities may be narrow too, and the logsumexp that they are taken from.
  const double coldest = std::min(variant.settings.final_temperature(), 1.0);
  double roundings = kRoundings + std::abs(ranking.logits[0]) / coldest - std::log(shares[0]);
  double flushed = 0;
  for (double& share : shares) {
    if (share > 0) roundings -= share / total * std::log(share);
    if (share < smallest_normal(type)) flushed += share / total;
    share /= total;
  }
  double summing = error_at_crossing(shares, top_p, unit);
  std::ranges::reverse(shares);
  summing = std::max(summing, error_at_crossing(shares, 1 - top_p, unit));
  if (variant.draws) {
    // A draw may cross anywhere. Its sum is largest, and so rounds most, in rank order.
    const auto nucleus = std::span(ranking.weights).first(std::ranges::max(ranking.sizes));
    const double mass = std::reduce(nucleus.begin(), nucleus.end());
    double sum = 0;
    double error = 0;
    for (const double weight : nucleus) error += std::min(unit * (sum += weight), weight);
    summing = std::max(summing, error / mass);
  }
  return std::min(ranking.tolerance + std::expm1(unit * roundings) + flushed + summing, 1.0);
}

Deviation narrow_sums(Dtype type) {
  return {.cause = {"narrow-arithmetic", "sums or probabilities were held in " + type_text(type),
                    std::string(name_of(type)), "sums"},
          .stage = Stage::kTerms,
          .change = editing([type](Variant& variant) {
            variant.terms.max_error = error_of_narrow_sums(variant, type);
            variant.terms.subject.arithmetic = type;
          }),
          .confirm = [type](Experiment& experiment, Deviation&) {
            return flips_fit(experiment, type, false) ||
                   (experiment.prober.form().maps_draws() && flips_fit(experiment, type, true));
          }};
}

Deviation narrow_logits(Dtype type, bool tempered) {
  const EnumSet<Link> links = tempered ? EnumSet{Link::kTemperature} : EnumSet<Link>();
  return {{"narrow-arithmetic",
           (tempered ? "logits were divided by the temperature in " : "logits were rounded to ") +
               type_text(type),
           std::string(name_of(type)), tempered ? "temperature" : "logits"},
          Stage::kRow,
          links,
          editing([type, tempered](Variant& variant) {
            if (tempered) apply_to_row(variant);
            for (double& logit : variant.row) {
              if (std::isfinite(logit))
                logit = round_to(type, std::clamp(logit, -largest(type), largest(type)));
            }
          }),
          // Up here the type's spacing is a half.
          [type, links](std::size_t number) {
            Probe probe = everyday_probe(number, links);
            if (!links.empty()) probe.settings.temperature = number % 2 == 0 ? 0.7 : 0.6;
            for (double& logit : probe.logits) logit = logit * 0.7 + 0.375 / roundoff(type);
            return probe;
          }};
}

Deviation overflow_in(Dtype type) {
  const double limit = std::log(largest(type));
  return {
      .cause = {"softmax-overflow",
                "the softmax did not subtract the largest logit first",
                {},
                std::string(name_of(type))},
      .stage = Stage::kEdge,
      .change =
          [limit](const Variant& variant) {
            const Ranking ranking(variant);
            const double top =
                ranking.logits[0] / std::min(variant.settings.final_temperature(), 1.0);
            Variants variants = {variant};
            // The sum overflows before its largest term, and weights lose digits before they
            // vanish.
            if (top > limit - std::log(static_cast<double>(ranking.ids.size())) ||
                top < -0.75 * limit)
              variants.emplace_back(variant).outcome = Variant::Outcome::kAnything;
            return variants;
          },
      // Answers must be right just below the point at which exp overflows, and wrong just above.
      .confirm =
          [limit](Experiment& experiment, Deviation&) {
            const auto run_at = [&](std::size_t number, double top) {
              Probe probe = everyday_probe(number, {});
              const double shift = std::round(top) - std::ranges::max(probe.logits);
              for (double& logit : probe.logits) logit += shift;
              return experiment.run(probe);
            };
            for (const std::size_t number : {1, 2, 3, 4}) {
              if (run_at(number, limit - 4) != Result::kRight) return false;
              run_at(number, limit + 4);
            }
            return experiment.examples.size() >= 3;
          }};
}

}  // namespace

Deviations arithmetic_mistakes(const Form& form) {
  const bool logits = form.input == Input::kLogits;
  Deviations mistakes = {
      {{"softmax-twice", "the softmax were taken of probabilities, and not of logits", {}, "row"},
       Stage::kRow,
       {},
       with_second_softmax}};
  for (const Dtype type : {Dtype::kBf16, Dtype::kF16, Dtype::kF32}) {
    // A flip cannot be placed finely enough in an arithmetic that is nearly as coarse.
    if (roundoff(type) < 1024 * roundoff(form.arithmetic())) continue;
    mistakes.push_back(narrow_sums(type));
    if (logits && roundoff(type) > roundoff(form.dtype))
      mistakes.push_back(narrow_logits(type, false));
    if (logits && form.terms->subject.offers(Link::kTemperature))
      mistakes.push_back(narrow_logits(type, true));
  }
  for (const Dtype type : {Dtype::kF64, Dtype::kF32, Dtype::kF16}) {
    if (logits) mistakes.push_back(overflow_in(type));
  }
  return mistakes;
}

}  // namespace nucert::harness::diagnose
