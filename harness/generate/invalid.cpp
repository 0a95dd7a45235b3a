// Requests that the contract refuses, for subjects that declare validation.
#include <algorithm>
#include <cmath>
#include <functional>

#include "harness/generate/recipe.h"
#include "harness/generate/rows.h"
#include "harness/generate/steps.h"

namespace nucert::harness {
namespace {

using Spoilers = std::vector<std::function<void()>>;

Spoilers row_spoilers(Values& row, const Form& form, bool keep_length, Random& random) {
  Spoilers spoilers;
  for (const double bad : {NAN, NAN, INFINITY})
    spoilers.emplace_back([&, bad] { row[awkward_position(row.size(), random)] = bad; });
  if (form.terms->has(Feature::kMasks)) {
    spoilers.emplace_back(
        [&] { std::fill(row.begin(), row.end(), reference::mask_value(form.input)); });
  }
  if (!keep_length && form.terms->subject.least_vocab == 1 && form.terms->subject.lengths.empty())
    spoilers.emplace_back([&] { row.clear(); });
  if (form.input == Input::kProbs) {
    spoilers.emplace_back([&] {
      *std::min_element(row.begin(), row.end()) = -random.pick({0.25, 0x1p-10});
    });
    spoilers.emplace_back([&] {
      for (double& value : row) value *= 2;
    });
  }
  return spoilers;
}

Spoilers setting_spoilers(Settings& settings, const Form& form, Random& random) {
  Spoilers spoilers;
  const double above_one = step_by(form.arithmetic(), 1, 1);
  const auto spoil_with = [&](Link link, const Values& invalid) {
    const Description& subject = form.terms->subject;
    const bool needs_logits = reference::is_edit(link) || link == Link::kTemperature;
    // A subject that declares a range has said nothing of what lies outside it.
    if (!subject.offers(link) || subject.range(link) != Range() ||
        (needs_logits && form.input == Input::kProbs))
      return;
    spoilers.emplace_back(
        [&, link, invalid] { reference::rule_of(link).set(settings, random.pick(invalid)); });
  };
  spoil_with(Link::kTopP, {0, -0.5, 1.5, above_one, NAN, INFINITY});
  if (!spoilers.empty()) spoilers.push_back(spoilers.back());
  spoil_with(Link::kTemperature, {-1, NAN, INFINITY});
  spoil_with(Link::kTopK, {-1, -7});
  spoil_with(Link::kMinP, {-0.25, 1.5, above_one, NAN});
  spoil_with(Link::kRepetitionPenalty, {0, -1, NAN, INFINITY});
  spoil_with(Link::kPresencePenalty, {NAN, INFINITY});
  spoil_with(Link::kFrequencyPenalty, {NAN, -INFINITY});
  if (form.terms->subject.offers(Link::kLogitBias) && form.input == Input::kLogits)
    spoilers.emplace_back([&] {
      settings.logit_bias = {{0, random.pick<double>({NAN, INFINITY})}};
    });
  return spoilers;
}

void spoil(Case& request, const Form& form, bool in_batch, Random& random) {
  const std::size_t step = random.below(request.rows.size());
  Spoilers spoilers = row_spoilers(request.rows[step], form, in_batch, random);
  for (auto& spoiler : setting_spoilers(request.settings, form, random))
    spoilers.push_back(std::move(spoiler));
  if (!request.draws.empty()) {
    spoilers.emplace_back([&] {
      request.draws[request.generates() ? step : random.below(request.draws.size())] =
          random.pick<double>({1, 1, -0.25, 2, NAN});
      request.uniform_draws = false;
    });
  }
  random.pick(spoilers)();
  // What follows the last step may hold anything, but settings are checked even if no step runs.
  if (request.generates() && random.one_in(3))
    request.max_new_tokens = static_cast<std::int64_t>(step);
}

Trial make_invalid(const Recipe& recipe, const Terms& terms, Random& random) {
  if (!terms.subject.batch_ops().empty() && random.one_in(5)) {
    Case batch = Structure::kBatch.make(recipe, terms, random).back();
    Case& member = batch.requests[random.below(batch.requests.size())];
    spoil(member, {&terms, member.op, member.settings.input, member.dtype, member.settings.scan},
          true, random);
    return {batch};
  }
  const Form form = choose_form(terms, {}, recipe.input, random);
  const Case valid = request_for(make_step(recipe, form, random), 4, form, random);
  Case invalid = valid;
  spoil(invalid, form, false, random);
  // A refusal must leave nothing behind.
  return random.one_in(4) ? Trial{invalid, valid} : Trial{invalid};
}

}  // namespace

constinit const Structure Structure::kInvalid = {
    make_invalid, [](const Recipe&, const Description& subject) {
      return subject.features.has(Feature::kValidation);
    }};

}  // namespace nucert::harness
