#include "harness/generate/recipe.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "harness/generate/aim.h"
#include "harness/generate/rows.h"
#include "harness/generate/steps.h"
#include "harness/generate/stored.h"
#include "harness/judge/halved_rows.h"
#include "harness/links/links.h"
#include "reference/plain.h"

namespace nucert::harness {
namespace {

Form form_for(const Recipe& recipe, const Terms& terms, Random& random) {
  return choose_form(terms, recipe.op ? EnumSet{*recipe.op} : EnumSet<Op>(), recipe.input, random);
}

// How many other orders of the links would keep other tokens on this row.
int orders_shown(const Step& step) {
  const std::vector<Id> right = reference::PlainStep<double>(step.row, step.settings).nucleus();
  int shown = 0;
  Settings reordered = step.settings;
  for (const Chain& order : other_orders(step.settings)) {
    reordered.chain = order;
    if (reference::refusal(step.row, reordered)) continue;
    shown += reference::PlainStep<double>(step.row, reordered).nucleus() != right ? 1 : 0;
  }
  return shown;
}

// Adds tokens that weigh next to nothing, if the subject takes so low a logit.
void lengthen(Step& step, std::size_t length, const Form& form) {
  const double temperature = step.settings.temperature;
  const double low =
      round_to(form.dtype, std::ranges::max(step.row) - 40 * std::max(temperature, 1.0));
  if (form.input == Input::kLogits && std::abs(low) <= form.logit_limit(temperature))
    step.row.resize(std::max(step.row.size(), form.length_near(length)), low);
}

// The search is made among short rows, which are cheap.
Step step_on_which_order_matters(const Recipe& recipe, const Form& form, Random& random) {
  constexpr int kSearchedRows = 12;
  constexpr std::uint32_t kLongestSearched = 8;
  Recipe short_row = recipe;
  short_row.length = std::min(recipe.length, kLongestSearched);
  Step step = make_step(short_row, form, random);
  for (int attempt = 0, best = -1; attempt < kSearchedRows; ++attempt) {
    Step other = make_step(short_row, form, random);
    const int shown = orders_shown(other);
    if (shown > best) step = std::move(other);
    best = std::max(best, shown);
  }
  if (recipe.length > kLongestSearched) lengthen(step, recipe.length, form);
  return step;
}

Trial make_single(const Recipe& recipe, const Terms& terms, Random& random) {
  Form form = form_for(recipe, terms, random);
  form.tries_greedy = recipe.given_temperature == 0;
  Step step = recipe.order_matters ? step_on_which_order_matters(recipe, form, random)
                                   : make_step(recipe, form, random);
  return {request_for(std::move(step), recipe.draws, form, random)};
}

// Turns four equal tokens into shares of 1/2, 1/4, 1/8 and 1/8, or with a weightless one to spare,
// of 1/2, 1/4 and 1/4. Returns false if the row has not four.
bool halve(Values& row, const Form& form, Random& random) {
  const auto [least, most] = std::ranges::minmax(row);
  if (std::ranges::count(row, most) != 4) return false;
  std::vector<int> halvings = {0, 1, 2, 2};
  if (least < most && random.one_in(2)) halvings = {0, 1, 1, -1};
  random.shuffle(halvings);
  auto next = halvings.begin();
  for (double& value : row) {
    if (value != most) continue;
    const int times = *next++;
    value = times < 0                     ? least
            : form.input == Input::kProbs ? std::ldexp(0.5, -times)
                                          : round_to(form.dtype, -times * std::numbers::ln2);
  }
  return true;
}

Trial make_unrounded(const Recipe& recipe, const Terms& terms, Random& random) {
  const Form form = random.one_in(2) ? choose_form(terms, kDrawOps, recipe.input, random)
                                     : form_for(recipe, terms, random);
  Step step{make_unrounded_row(recipe, form, random),
            {.input = form.input, .scan = form.scan},
            {0, 0.25, 0.5, 0.75}};
  if (hides_strict_threshold(terms) && random.one_in(2) && halve(step.row, form, random)) {
    step.settings.top_p = kHalvedTopP;
    step.draws = {0.125, 0.375, 0.625, 0.875};
    return {request_for(std::move(step), recipe.draws, form, random)};
  }
  step.settings.top_p = random.pick({0.25, 0.5, 0.5, 0.5, 1.0, 1.0});
  // The whole row is for placing draws on boundaries, which these ops do not take.
  if (step.settings.top_p == 1 && !kDrawOps.has(form.op) && !random.one_in(4))
    step.settings.top_p = 0.5;
  if (recipe.top_k && terms.has(Feature::kTopK)) step.settings.top_k = random.pick({2, 4});
  if (recipe.temperature == TemperatureKind::kTempered && terms.has(Feature::kTemperature) &&
      form.input == Input::kLogits)
    step.settings.temperature = 0.5;
  random.shuffle(step.draws);
  return {request_for(std::move(step), recipe.draws, form, random)};
}

template <class Real>
bool falls_short(const Step& step, double draw) {
  return reference::PlainStep<Real>(step.row, step.settings).falls_back(draw);
}

void keep_all_and_mask_last(Step& step, const Form& form) {
  step.settings.top_p = 1;
  step.settings.top_k = 0;
  step.settings.min_p = 0;
  step.settings.logit_bias.clear();
  step.settings = form.conformed(std::move(step.settings));
  const double mask = reference::mask_value(form.input);
  if (form.length_near(step.row.size() + 1) == step.row.size() + 1) {
    step.row.push_back(mask);
  } else if (form.input == Input::kLogits &&
             std::any_of(step.row.begin(), step.row.end() - 1,
                         [&](double logit) { return logit != mask; })) {
    step.row.back() = mask;
  }
}

Trial make_fallback(const Recipe& recipe, const Terms& terms, Random& random) {
  const Form form = choose_form(terms, kDrawOps, recipe.input, random);
  const double last = form.last_draw();
  // A cut that falls short as well runs on into the masks, and the fallback may then take one.
  const bool ends_masked = terms.has(Feature::kMasks) && random.one_in(3);
  Step step;
  for (int attempt = 0; attempt < 30; ++attempt) {
    Recipe next = recipe;
    if (attempt > 2)
      next = {
          .length = recipe.length + 3,
          .order = recipe.order,
          .masking = recipe.masking,
          .threshold = random.pick({Threshold::kOne, Threshold::kMidToken, Threshold::kTypical})};
    step = make_step(next, form, random);
    if (ends_masked) keep_all_and_mask_last(step, form);
    if (form.arithmetic() == Dtype::kF32 ? falls_short<float>(step, last)
                                         : falls_short<double>(step, last))
      break;
  }
  step.draws = {last};
  if (random.one_in(2))
    step.draws.push_back(step_by(form.arithmetic(), last, -1 - std::abs(recipe.ulps)));
  return {request_with_draws(std::move(step), form)};
}

Trial make_near_midpoint(const Recipe& recipe, const Terms& terms, Random& random) {
  NearMidpoint hard = make_near_midpoint(std::clamp<std::size_t>(recipe.length, 1, 36), random);
  Case request{.op = random.one_in(2) ? Op::kNucleus : Op::kSample,
               .rows = {std::move(hard.logits)}};
  request.settings.scan = random.pick({Scan::kId, Scan::kRank});
  if (request.op == Op::kNucleus) {
    request.settings.top_p = hard.threshold;
  } else {
    request.draws = {std::nextafter(hard.threshold, 0.0)};
  }
  if (std::optional<Case> fitted = fit_to_subject(request, terms)) return {*fitted};
  return make_single(recipe, terms, random);
}

void lay_out(Trial& trial, Layout layout) {
  for (Case& request : trial) {
    for (Case& member : request.members()) {
      if (kOneRowOps.has(member.op)) member.layout = layout;
    }
  }
}

Structure structure_for(const Recipe& recipe, const Description& subject) {
  if (subject.takes_only_scenarios()) return Structure::kScenario;
  const Structure& wanted = recipe.structure;
  return wanted.suits == nullptr || wanted.suits(recipe, subject) ? wanted : Structure::kStep;
}

}  // namespace

constinit const Structure Structure::kStep = {make_single};
constinit const Structure Structure::kUnrounded = {make_unrounded};
constinit const Structure Structure::kFallback = {make_fallback, takes_one_of<kDrawOps>};
constinit const Structure Structure::kNearMidpoint = {make_near_midpoint};

Trial expand(const Recipe& recipe, const Terms& terms) {
  Random random(recipe.seed);
  Trial trial = structure_for(recipe, terms.subject).make(recipe, terms, random);
  if (!terms.subject.layouts.empty() && random.one_in(4))
    lay_out(trial, random.pick(terms.subject.layouts.members()));
  return trial;
}

std::optional<Trial> expand_on_row(const Recipe& recipe, const Values& logits, bool as_given,
                                   const Terms& terms) {
  if (terms.subject.takes_only_scenarios()) return std::nullopt;
  Random random(recipe.seed);
  Form form = choose_form(terms, {Op::kNucleus, Op::kSample},
                          as_given ? Input::kLogits : recipe.input, random);
  if (as_given) form.dtype = narrowest_holding(logits, terms.subject.dtypes);
  const double temperature = form.setting_near(
      Link::kTemperature,
      as_given ? 1 : std::clamp(choose_temperature(recipe, form, random), 0.25, 2.0));
  std::optional<Values> row = fit_row(logits, Input::kLogits, temperature, form);
  if (!row) return std::nullopt;
  if (recipe.banned_ranges) {
    Values lowered = logits;
    // Vocabularies keep their special tokens, which are the usual ones to ban, at either end.
    const std::size_t count = std::min(random.between(100, 500), lowered.size() / 4);
    const std::size_t last = lowered.size() - count;
    for (const std::size_t first : {std::size_t{0}, random.below(last), last}) {
      for (std::size_t id = first; id < first + count; ++id) lowered[id] = logits[id] - 100;
    }
    if (auto fitted = fit_row(lowered, Input::kLogits, temperature, form)) row = std::move(fitted);
  }
  return Trial{request_for(aim_step(std::move(*row), temperature, recipe, form, random),
                           recipe.draws, form, random)};
}

}  // namespace nucert::harness
