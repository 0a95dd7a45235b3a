#include "harness/generate/stored.h"

#include <algorithm>
#include <cmath>

#include "harness/generate/steps.h"
#include "harness/links/links.h"
#include "harness/model/scenario_rules.h"

namespace nucert::harness {
namespace {

// Engines take temperatures down to here, although float16 holds them only as subnormal numbers.
constexpr double kColdestInUse = 1e-6;

template <class Enum>
Enum kept_or_first(Enum wanted, EnumSet<Enum> declared) {
  return declared.has(wanted) ? wanted : declared.members().front();
}

// A case has lost its point if a link that it turns on must be turned off, or set to much else.
bool keeps_its_links(const Settings& stored, const Settings& fitted, const Form& form) {
  const Chain all;
  return std::all_of(all.begin(), all.end(), [&](Link link) {
    const reference::LinkRule& rule = reference::rule_of(link);
    const bool idle =
        link == Link::kTemperature && form.input == Input::kProbs && stored.input == Input::kProbs;
    if (!reference::is_on(link, stored) || idle) return true;
    const double value = rule.value(stored);
    const double rounded = traits_of(link).type == LinkTraits::Type::kReal
                               ? round_to(form.arithmetic(), value)
                               : value;
    return fitted.chain.has(link) &&
           (rule.value(fitted) == rounded ||
            (link == Link::kTopP && rounded == 0 && form.terms->subject.range(link).has(0)));
  });
}

// Invalid settings go as they are, to a subject that has the link and would see what is wrong.
std::optional<Settings> fit_invalid(Settings settings, const Form& form) {
  const Description& subject = form.terms->subject;
  if (!form.terms->has(Feature::kAnyChain)) {
    const Settings declared = form.conformed({});
    settings.chain = declared.chain;
    settings.history = declared.history;
    settings.logprobs = declared.logprobs;
  }
  for (const Link link : Chain()) {
    const reference::LinkRule& rule = reference::rule_of(link);
    const double value = rule.value(settings);
    if (subject.range(link) != Range() ? !subject.range(link).has(value)
                                       : value != rule.off && !subject.offers(link))
      return std::nullopt;
    if (traits_of(link).type == LinkTraits::Type::kReal)
      rule.set(settings, round_to(form.arithmetic(), value));
  }
  settings.input = form.input;
  settings.scan = form.scan;
  // Rounding may make an invalid number valid, and then the case has lost its point.
  return reference::refusal(settings) ? std::optional(std::move(settings)) : std::nullopt;
}

std::optional<Settings> fit_settings(const Settings& stored, const Form& form) {
  if (reference::refusal(stored)) return fit_invalid(stored, form);
  Settings fitted =
      form.conformed(form.terms->has(Feature::kAnyChain) ? stored : reference::in_effect(stored));
  for (Bias& entry : fitted.logit_bias) {
    entry.bias = round_to(form.arithmetic(), entry.bias);
    if (std::isinf(entry.bias) && !form.terms->has(Feature::kMasks)) return std::nullopt;
  }
  const double temperature = fitted.temperature;
  const bool too_cold = (temperature == 0 && stored.temperature != 0) ||
                        (!form.exact() && temperature > 0 &&
                         temperature < std::min(smallest_normal(form.arithmetic()), kColdestInUse));
  if (too_cold || reference::refusal(fitted) || !keeps_its_links(stored, fitted, form))
    return std::nullopt;
  return fitted;
}

// Only a subject that checks its input has promised to ignore an ID outside the row.
bool names_foreign_token(const Settings& settings, std::size_t length) {
  const auto foreign = [&](Id token) { return token < 0 || token >= static_cast<Id>(length); };
  return std::any_of(settings.logit_bias.begin(), settings.logit_bias.end(),
                     [&](const Bias& entry) { return foreign(entry.token); }) ||
         std::any_of(settings.prompt_tokens.begin(), settings.prompt_tokens.end(), foreign) ||
         std::any_of(settings.output_tokens.begin(), settings.output_tokens.end(), foreign);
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

// Any subject may be sent such a row beside valid ones, since a model can give it.
bool is_spoiled(const Values& row, Input input) {
  return !row.empty() &&
         (std::ranges::all_of(row, [](double value) { return std::isnan(value); }) ||
          std::ranges::count(row, reference::mask_value(input)) == std::ssize(row));
}

std::optional<Case> fit_single(Case request, const Terms& terms, EnumSet<Op> offered,
                               bool beside_valid_rows = false) {
  const Description& subject = terms.subject;
  const std::optional<Op> op = stand_in(request.op, offered);
  if (!op) return std::nullopt;
  const bool loop = kLoopOps.has(*op);
  const Input given = request.settings.input;
  const Form form{&terms, *op, loop ? Input::kLogits : kept_or_first(given, subject.inputs),
                  kept_or_first(request.dtype, subject.dtypes),
                  kept_or_first(request.settings.scan, subject.scans)};

  Settings& settings = request.settings;
  if (form.input != given && settings.temperature != 1) return std::nullopt;
  std::optional<Settings> fitted_settings = fit_settings(settings, form);
  if (!fitted_settings) return std::nullopt;
  settings = std::move(*fitted_settings);
  const bool valid_settings = !reference::refusal(settings);
  const double temperature = settings.temperature;
  bool holds_invalid = !valid_settings;
  request.dtype = form.dtype;
  if (!subject.layouts.has(request.layout)) request.layout = Layout::kContiguous;
  for (double& draw : request.draws) {
    holds_invalid = holds_invalid || reference::refusal(draw);
    draw = reference::refusal(draw) ? round_to(form.arithmetic(), draw) : form.draw_near(draw);
  }
  for (Values& row : request.rows) {
    const bool spared = beside_valid_rows && is_spoiled(row, given);
    holds_invalid = holds_invalid || (!spared && reference::refusal(row, given));
    std::optional<Values> fitted = fit_row(row, given, valid_settings ? temperature : 1, form);
    if (!fitted) return std::nullopt;
    row = std::move(*fitted);
    holds_invalid = holds_invalid || names_foreign_token(settings, row.size());
    if (!valid_settings || reference::refusal(row, form.input) || form.exact()) {
      holds_invalid = holds_invalid || (!spared && reference::refusal(row, settings));
    } else if (!form.takes(row, loop ? after_every_token(settings, row.size(), request.rows.size())
                                     : settings)) {
      return std::nullopt;
    }
  }
  if (holds_invalid && !terms.has(Feature::kValidation)) return std::nullopt;
  return with_op(std::move(request), form);
}

std::optional<Case> fit_batch(const Case& stored, const Terms& terms) {
  Case batch{.op = Op::kBatch};
  const bool has_valid_row = std::ranges::any_of(stored.requests, [](const Case& member) {
    return !is_spoiled(member.rows.front(), member.settings.input);
  });
  for (const Case& member : stored.requests) {
    std::optional<Case> fitted =
        fit_single(member, terms, terms.subject.batch_ops(), has_valid_row);
    if (!fitted || (fitted->seed < 0 && !terms.has(Feature::kUnseeded))) return std::nullopt;
    batch.requests.push_back(std::move(*fitted));
    const Case& first = batch.requests.front();
    const Case& last = batch.requests.back();
    if (last.op != first.op || last.longest_row() != first.longest_row() ||
        last.tokens_due() != first.tokens_due())
      return std::nullopt;
  }
  const std::size_t size = batch.requests.size();
  if (size == 0 || terms.subject.batch_size_near(size) != size) return std::nullopt;
  return batch;
}

std::optional<Case> fit_scenario(Case fitted, const Terms& terms) {
  const Description& subject = terms.subject;
  Scenario& scenario = fitted.scenario;
  if (!subject.takes_scenarios() || !(features_in(scenario) - subject.features).empty())
    return std::nullopt;
  if (subject.tables != nullptr) {
    // A penalty must leave a table's tokens far above the others of the model, which are at -8192.
    constexpr double kMostEditedLogit = 4096;
    if (std::ranges::count(*subject.tables, fitted.rows, &FixedTable::rows) == 0)
      return std::nullopt;
    Terms for_table = terms;
    for_table.subject.tables = nullptr;
    for_table.subject.most_vocab = fitted.rows.front().size();
    for_table.subject.max_logit = kMostEditedLogit;
    return fit_scenario(std::move(fitted), for_table);
  }
  fitted.dtype = kept_or_first(fitted.dtype, subject.dtypes);
  const Form form{&terms, Op::kScenario, Input::kLogits, fitted.dtype,
                  subject.scans.members().front()};
  double coldest = 1;
  for (ScenarioRequest& request : scenario.requests) {
    std::optional<Settings> settings = fit_settings(request.settings, form);
    if (!settings) return std::nullopt;
    request.settings = std::move(*settings);
    coldest = std::min(coldest, request.settings.final_temperature());
  }
  for (std::vector<Values>* table : {&fitted.rows, &scenario.draft_rows}) {
    for (Values& row : *table) {
      std::optional<Values> rounded = fit_row(row, Input::kLogits, coldest, form);
      if (!rounded) return std::nullopt;
      row = std::move(*rounded);
    }
  }
  if (flaw_of_scenario(fitted)) return std::nullopt;
  // The edits go furthest on the largest and the least logit, whichever tokens have them.
  Values ends = {-INFINITY, INFINITY};
  for (const Values& row : fitted.rows) {
    for (const double logit : row) {
      if (std::isfinite(logit)) ends = {std::max(ends[0], logit), std::min(ends[1], logit)};
    }
  }
  for (const ScenarioRequest& request : scenario.requests) {
    Settings furthest = request.settings;
    Values biases = {0};
    for (const Bias& entry : furthest.logit_bias) {
      if (std::isfinite(entry.bias)) biases.push_back(entry.bias);
    }
    if (!furthest.logit_bias.empty())
      furthest.logit_bias = {{0, std::ranges::max(biases)}, {1, std::ranges::min(biases)}};
    const std::size_t history = furthest.prompt_tokens.size() + request.max_new_tokens;
    furthest.prompt_tokens.clear();
    if (!form.takes(ends, after_every_token(furthest, ends.size(), history))) return std::nullopt;
  }
  return fitted;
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
  switch (stored.body()) {
    case Body::kRow:
    case Body::kLoop:
      break;
    case Body::kBatch:
      return fit_batch(stored, terms);
    case Body::kScenario:
      return fit_scenario(stored, terms);
  }
  return fit_single(stored, terms, terms.subject.row_ops());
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
