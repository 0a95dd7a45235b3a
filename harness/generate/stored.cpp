#include "harness/generate/stored.h"

#include <algorithm>
#include <cmath>

#include "harness/generate/steps.h"

namespace nucert::harness {
namespace {

template <class Enum>
Enum kept_or_first(Enum wanted, EnumSet<Enum> declared) {
  return declared.has(wanted) ? wanted : declared.members().front();
}

bool takes_settings(const Settings& settings, const Terms& terms) {
  if (settings.top_k != 0 && !terms.has(Feature::kTopK)) return false;
  return settings.temperature == 1 ||
         terms.has(settings.temperature == 0 ? Feature::kGreedy : Feature::kTemperature);
}

// The ops that can stand in for each other, best first.
std::optional<Op> stand_in(Op op, EnumSet<Op> offered) {
  if (offered.has(op)) return op;
  if (op == Op::kGenerate && offered.has(Op::kGenerateSeeded)) return Op::kGenerateSeeded;
  if (kLoopOps.has(op)) return std::nullopt;
  for (const Op other :
       {Op::kSample, Op::kNucleus, Op::kGenerate, Op::kSampleSeeded, Op::kGenerateSeeded}) {
    if (offered.has(other)) return other;
  }
  return std::nullopt;
}

Case with_op(Case request, const Form& form) {
  if (request.op == form.op) return request;
  if (request.generates()) {
    request.rows.resize(std::min(request.rows.size(), request.draws.size()));
    request.draws.clear();
    request.op = form.op;
    return request;
  }
  Step step{request.rows.front(), request.settings, request.draws};
  if (step.draws.empty() || step.draws.size() > 16)
    step.draws = {0, 0.25, 0.5, 0.75, form.last_draw()};
  Random random(0);
  const bool seeded = kSeededOps.has(form.op);
  return seeded ? request_at_random(std::move(step), 8, form, random)
                : request_with_draws(std::move(step), form);
}

std::optional<Case> fit_single(Case request, const Terms& terms, EnumSet<Op> offered) {
  const Description& subject = terms.subject;
  const std::optional<Op> op = stand_in(request.op, offered);
  if (!op || !takes_settings(request.settings, terms)) return std::nullopt;
  const bool loop = kLoopOps.has(*op);
  const Input given = request.settings.input;
  const Form form{&terms, *op, loop ? Input::kLogits : kept_or_first(given, subject.inputs),
                  kept_or_first(request.dtype, subject.dtypes),
                  kept_or_first(request.settings.scan, subject.scans)};

  Settings& settings = request.settings;
  const bool valid_settings = !reference::refusal(settings);
  if (form.input != given && settings.temperature != 1) return std::nullopt;
  const double temperature = round_to(form.arithmetic(), settings.temperature);
  if (valid_settings &&
      ((temperature == 0) != (settings.temperature == 0) || std::isinf(temperature) ||
       (!form.exact() && temperature > 0 && temperature < smallest_normal(form.arithmetic())))) {
    return std::nullopt;
  }
  bool holds_invalid = !valid_settings;
  settings.temperature = temperature;
  settings.top_p = valid_settings ? form.top_p_near(settings.top_p)
                                  : round_to(form.arithmetic(), settings.top_p);
  // Rounding may make an invalid number valid, and then the case has lost its point.
  if (!valid_settings && !reference::refusal(settings)) return std::nullopt;
  settings.input = form.input;
  settings.scan = form.scan;
  request.dtype = form.dtype;
  for (double& draw : request.draws) {
    holds_invalid = holds_invalid || reference::refusal(draw);
    draw = reference::refusal(draw) ? round_to(form.arithmetic(), draw) : form.draw_near(draw);
  }
  for (Values& row : request.rows) {
    holds_invalid = holds_invalid || reference::refusal(row, given);
    std::optional<Values> fitted = fit_row(row, given, valid_settings ? temperature : 1, form);
    if (!fitted) return std::nullopt;
    row = std::move(*fitted);
  }
  if (holds_invalid && !terms.has(Feature::kValidation)) return std::nullopt;
  return with_op(std::move(request), form);
}

}  // namespace

std::optional<Values> fit_row(const Values& row, Input input, double temperature,
                              const Form& form) {
  Values rounded = row;
  for (double& value : rounded) value = round_to(form.dtype, value);
  const double mask = reference::mask_value(input);
  const bool has_masks = std::find(row.begin(), row.end(), mask) != row.end();
  const std::size_t length = std::max<std::size_t>(row.size(), 1);
  if (form.length_near(length) != length || (has_masks && !form.terms->has(Feature::kMasks)))
    return std::nullopt;
  if (reference::refusal(row, input)) {
    const auto too_large = [&](double value) {
      return std::isfinite(value) && std::abs(value) > form.terms->subject.max_logit;
    };
    const bool fits = form.input == input && std::none_of(row.begin(), row.end(), too_large);
    return fits && reference::refusal(rounded, input) ? std::optional(rounded) : std::nullopt;
  }

  Sketch sketch(row.begin(), row.end());
  if (input == Input::kProbs) {
    const bool sums_to_one =
        std::abs(reference::running_sums(sketch).back() - 1) <= 2 * roundoff(form.dtype);
    if (form.input == input)
      return rounded == row && (sums_to_one || form.exact()) ? row : form.normalised(sketch);
    for (reference::Mass& value : sketch) value = std::log(value);
  }
  if (form.input == Input::kLogits) {
    const reference::Mass top = *std::max_element(sketch.begin(), sketch.end());
    const double limit = form.logit_limit(temperature);
    const double span = form.span_limit(temperature) / 0.99;  // Generated rows round up to it.
    const auto outside = [&](reference::Mass logit) {
      return std::isfinite(logit) && (std::abs(logit) > limit || top - logit > span);
    };
    if (std::any_of(sketch.begin(), sketch.end(), outside)) return std::nullopt;
    if (input == Input::kLogits) return rounded;
  }
  return form.row_from(sketch, temperature);
}

std::optional<Case> fit_to_subject(const Case& stored, const Terms& terms) {
  if (stored.op != Op::kBatch) return fit_single(stored, terms, terms.subject.row_ops());
  Case batch{.op = Op::kBatch};
  for (const Case& member : stored.requests) {
    std::optional<Case> fitted = fit_single(member, terms, terms.subject.batch_ops());
    if (!fitted) return std::nullopt;
    batch.requests.push_back(std::move(*fitted));
  }
  return batch;
}

Dtype narrowest_holding(const Values& row, EnumSet<Dtype> dtypes) {
  std::vector<Dtype> choices = dtypes.members();
  const auto holds = [&](Dtype dtype) {
    return std::all_of(row.begin(), row.end(),
                       [&](double value) { return round_to(dtype, value) == value; });
  };
  const auto found = std::find_if(choices.rbegin(), choices.rend(), holds);
  return found == choices.rend() ? choices.front() : *found;
}

}  // namespace nucert::harness
