#include "harness/generate/steps.h"

#include <algorithm>

#include "harness/generate/aim.h"
#include "harness/generate/rows.h"

namespace nucert::harness {
namespace {

constexpr std::size_t kAimedDraws = 6;

Case bare_request(Step step, std::size_t tokens, const Form& form) {
  Case request{
      .op = form.op, .settings = form.conformed(std::move(step.settings)), .dtype = form.dtype};
  if (request.generates()) {
    // A loop's own tokens add to its penalties, and must not take a logit past its limit.
    if (!form.takes(step.row, after_every_token(request.settings, step.row.size(), tokens)))
      tokens = std::min<std::size_t>(tokens, 1);
    request.rows.assign(tokens, step.row);
    request.max_new_tokens = static_cast<std::int64_t>(tokens);
    request.eos_token_id = static_cast<Id>(step.row.size());
  } else {
    request.rows.push_back(std::move(step.row));
  }
  if (form.op == Op::kSampleSeeded) request.count = static_cast<std::int64_t>(tokens);
  return request;
}

}  // namespace

// A loop is sent its row again for each token, which costs far more than another draw.
std::size_t affordable(std::size_t tokens, std::size_t length, Op op) {
  const bool loop = kLoopOps.has(op);
  return std::min(tokens, loop ? std::max<std::size_t>(kMostWork / 4 / length, 2)
                               : std::max<std::size_t>(kMostWork / 2 / length, 3));
}

Settings after_every_token(Settings settings, std::size_t length, std::size_t steps) {
  if (!reference::reads_history(settings)) return settings;
  for (std::size_t id = 0; id < length; ++id) settings.output_tokens.push_back(static_cast<Id>(id));
  settings.frequency_penalty *= static_cast<double>(steps + 1);
  settings.history.window = 0;
  return settings;
}

Step aim_step(Values row, double temperature, const Recipe& recipe, const Form& form,
              Random& random) {
  Step step{.settings = aim_links(row, temperature, recipe, form, random)};
  step.row = std::move(row);
  Aimer aimer(step.row, step.settings, form, random);
  step.settings.top_p = aimer.choose_top_p(recipe);
  if (kDrawOps.has(form.op)) {
    step.draws = aimer.draws(affordable(kAimedDraws, 4 * step.row.size(), form.op), recipe.ulps);
  }
  return step;
}

Step make_step(const Recipe& recipe, const Form& form, Random& random) {
  const double temperature = choose_temperature(recipe, form, random);
  return aim_step(make_row(recipe, form, temperature, random), temperature, recipe, form, random);
}

Case request_with_draws(Step step, const Form& form) {
  Values draws = std::move(step.draws);
  Case request = bare_request(std::move(step), draws.size(), form);
  if (form.op != Op::kNucleus) request.draws = std::move(draws);
  return request;
}

Case request_at_random(Step step, std::size_t tokens, const Form& form, Random& random) {
  Case request = bare_request(std::move(step), tokens, form);
  if (request.seeded()) {
    request.seed = choose_seed(random);
    return request;
  }
  request.uniform_draws = true;
  add_uniform_draws(request.draws, request.generates() ? request.rows.size() : tokens,
                    form.arithmetic(), random);
  return request;
}

void add_uniform_draws(Values& draws, std::size_t total, Dtype arithmetic, Random& random) {
  const double grain = roundoff(arithmetic);
  while (draws.size() < total) draws.push_back(std::floor(random.unit() / grain) * grain);
}

// Even where the mapping is the subject's own, extreme draws are worth sending now and then.
bool uses_aimed_draws(const Form& form, Random& random) {
  if (kSeededOps.has(form.op)) return false;
  return form.op == Op::kNucleus || form.terms->level != Level::kDistribution || random.one_in(4);
}

Case request_for(Step step, std::size_t tokens, const Form& form, Random& random) {
  if (uses_aimed_draws(form, random)) return request_with_draws(std::move(step), form);
  tokens = affordable(std::max<std::size_t>(tokens, 1), step.row.size(), form.op);
  return request_at_random(std::move(step), tokens, form, random);
}

Recipe varied(Recipe recipe, Random& random) {
  const auto any = [&]<class Enum>(Enum) {
    return static_cast<Enum>(random.below(static_cast<std::size_t>(Enum::kMaxValue) + 1));
  };
  if (random.one_in(2)) recipe.shape = any(recipe.shape);
  if (random.one_in(2)) recipe.threshold = any(recipe.threshold);
  if (random.one_in(8)) recipe.magnitude = any(recipe.magnitude);
  if (random.one_in(8)) recipe.masking = any(recipe.masking);
  if (random.one_in(4)) recipe.temperature = any(recipe.temperature);
  if (random.one_in(4)) recipe.top_k = !recipe.top_k;
  for (const Link link : recipe.links.members()) {
    if (random.one_in(4)) recipe.links = recipe.links - EnumSet{link};
  }
  return recipe;
}

std::int64_t choose_seed(Random& random) {
  return static_cast<std::int64_t>(random.one_in(8) ? random.below(100)
                                                    : random.below(std::size_t{1} << 31));
}

}  // namespace nucert::harness
