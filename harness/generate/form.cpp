#include "harness/generate/form.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "harness/links/links.h"

namespace nucert::harness {

using reference::Mass;

std::size_t Form::length_near(std::size_t wanted) const {
  return terms->subject.length_near(wanted);
}

double Form::span_limit(double temperature) const {
  if (exact()) return INFINITY;
  constexpr double kOrdinarySpan = 64;
  return std::max(0.98 * largest(arithmetic()) * (temperature > 0 ? std::min(temperature, 1.0) : 1),
                  kOrdinarySpan);
}

double Form::logit_limit(double temperature) const {
  double limit = std::min(terms->subject.max_logit, largest(dtype));
  if (!exact())
    limit = std::min(limit, temperature > 0 && temperature < 1 ? span_limit(temperature)
                                                               : largest(arithmetic()));
  const double rounded = round_to(dtype, limit);
  return rounded > limit ? step_by(dtype, rounded, -1) : rounded;
}

Values Form::row_from(const Sketch& logits, double temperature) const {
  const Mass top = *std::max_element(logits.begin(), logits.end());
  if (input == Input::kProbs) {
    Sketch weights;
    for (const Mass logit : logits)
      weights.push_back(std::isinf(logit) ? 0 : std::exp(std::max<Mass>(logit - top, -1000)));
    return normalised(weights);
  }
  const Mass limit = logit_limit(temperature);
  // A row that is too high or low is moved as a whole, which keeps its shape.
  const Mass shift = std::clamp(top, -limit, limit) - top;
  const Mass floor = std::max<Mass>(-limit, top + shift - span_limit(temperature));
  Values row;
  row.reserve(logits.size());
  for (const Mass& logit : logits) {
    // Padding is long runs of one value. The zeros are equal, and yet differ.
    if (!row.empty() && logit == *(&logit - 1) && row.back() != 0) {
      row.push_back(row.back());
      continue;
    }
    const Mass moved = shift == 0 ? logit : logit + shift;  // Adding zero would lose -0.0.
    row.push_back(std::isinf(logit)
                      ? -INFINITY
                      : round_to(dtype, static_cast<double>(std::clamp(moved, floor, limit))));
  }
  return row;
}

Values Form::normalised(const Sketch& weights) const {
  const Mass total = reference::running_sums(weights).back();
  const bool masks = terms->has(Feature::kMasks);
  const double least = smallest_positive(dtype);
  Values row;
  reference::MassSum sum;
  for (const Mass weight : weights) {
    const double rounded = round_to(dtype, static_cast<double>(weight / total));
    row.push_back(masks ? rounded : std::max(rounded, least));
    sum.add(row.back());
  }
  // Subnormal values round coarsely, and may take the sum further from 1 than the dtype explains.
  Mass excess = sum.value() - 1;
  const double unit = roundoff(dtype);
  if (std::abs(excess) <= unit) return row;
  if (*std::max_element(row.begin(), row.end()) == 0) row.front() = least;
  for (const Id id : reference::rank(row, Input::kProbs)) {
    const double before = row[id];
    row[id] = std::max(round_to(dtype, static_cast<double>(before - excess)), least);
    excess += row[id] - before;
    if (std::abs(excess) <= unit) break;
  }
  return row;
}

Values Form::balanced(Values probs) const {
  Mass excess = reference::running_sums(Sketch(probs.begin(), probs.end())).back() - 1;
  for (const Id id : reference::rank(probs, Input::kProbs)) {
    const double before = probs[id];
    if (std::abs(excess) > before / 4) break;
    probs[id] = round_to(dtype, static_cast<double>(before - excess));
    excess += probs[id] - before;
  }
  return probs;
}

double Form::setting_near(Link link, double wanted) const {
  const Description& subject = terms->subject;
  if (link == Link::kTemperature && wanted == 0 && subject.may_be_greedy() &&
      (terms->has(Feature::kGreedy) || (tries_greedy && op != Op::kScenario)))
    return 0;
  const bool needs_logits = reference::is_edit(link) || link == Link::kTemperature;
  if (!subject.offers(link) || (needs_logits && input == Input::kProbs))
    return reference::rule_of(link).off;
  const Range& range = subject.range(link);
  // A top-k of 0 is the loosest of all, so where that is out of range the largest stands in for it.
  if (link == Link::kTopK && wanted == 0 && !range.has(0)) wanted = std::min(range.most, 0x1p30);
  // A temperature of 0 is greedy decoding, which is a feature of its own.
  if (link == Link::kTemperature && wanted == 0) wanted = 1;
  const double value = std::clamp(wanted, range.least, range.most);
  return traits_of(link).type == LinkTraits::Type::kReal ? round_to(arithmetic(), value) : value;
}

Settings Form::conformed(Settings settings) const {
  const Description& subject = terms->subject;
  settings.input = input;
  settings.scan = scan;
  if (!terms->has(Feature::kAnyChain)) {
    settings.chain = subject.chain.value_or(Chain());
    settings.history = subject.history;
    settings.logprobs = subject.logprobs;
  }
  if (op == Op::kNucleus) settings.logprobs.reset();
  for (const Link link : Chain()) {
    const reference::LinkRule& rule = reference::rule_of(link);
    const double value = rule.value(settings);
    // Setting only what changes spares a top-k that a double cannot hold.
    if (const double near = setting_near(link, value); near != value) rule.set(settings, near);
  }
  settings.top_p = std::max(settings.top_p, smallest_positive(arithmetic()));
  return settings;
}

bool Form::takes(const Values& row, const Settings& settings) const {
  if (!reference::has_edits(settings)) return true;
  if (reference::refusal(row, settings)) return false;
  if (exact()) return true;
  // Each logit stays within half of the span, so that their differences stay within all of it.
  const double limit = std::min(std::min(terms->subject.max_logit, largest(arithmetic())),
                                span_limit(settings.temperature) / 2);
  Values edited = row;
  const auto within = [&](double logit) { return std::isinf(logit) || std::abs(logit) <= limit; };
  for (const reference::TokenEdit& edit : reference::edits_of(settings, row.size())) {
    if (!within(edited[edit.token] = edit.applied_to(edited[edit.token]))) return false;
  }
  return std::all_of(edited.begin(), edited.end(), within);
}

double Form::top_p_near(double wanted) const {
  return std::clamp(setting_near(Link::kTopP, wanted), smallest_positive(arithmetic()), 1.0);
}

double Form::widest_top_p() const {
  return top_p_near(1 - std::max(0x1p-14, 4 * roundoff(arithmetic())));
}

double Form::draw_near(double wanted) const {
  return wanted > 0 ? std::min(round_to(arithmetic(), wanted), last_draw()) : 0;
}

Form choose_form(const Terms& terms, EnumSet<Op> ops, std::optional<Input> input, Random& random) {
  const Description& subject = terms.subject;
  EnumSet<Op> offered =
      subject.row_ops().has_any(ops) ? subject.row_ops() & ops : subject.row_ops();
  const bool chosen = input && subject.inputs.has(*input);
  Input kind = chosen ? *input : Input::kLogits;
  const EnumSet<Op> single_rows = offered - kLoopOps;
  if (kind == Input::kProbs && !single_rows.empty()) offered = single_rows;

  // The ops that show the most for their cost are asked the most.
  constexpr std::array<std::size_t, 5> kWeights = {4, 6, 2, 2, 1};
  std::vector<Op> lottery;
  for (const Op op : offered.members())
    lottery.insert(lottery.end(), kWeights.at(static_cast<std::size_t>(op)), op);
  const Op op = random.pick(lottery);
  if (kLoopOps.has(op)) {
    kind = Input::kLogits;
  } else if (!chosen) {
    const std::vector<Input> inputs = subject.inputs.members();
    kind = random.one_in(2) ? inputs.front() : random.pick(inputs);
  }
  const Dtype dtype = random.pick(subject.dtypes.members());
  return {&terms, op, kind, dtype, random.pick(subject.scans.members()), false};
}

}  // namespace nucert::harness
