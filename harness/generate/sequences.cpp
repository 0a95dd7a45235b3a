// Loops, histories and batches: trials with several rows.
#include <algorithm>

#include "harness/generate/aim.h"
#include "harness/generate/rows.h"
#include "harness/generate/steps.h"
#include "harness/generate/structures.h"

namespace nucert::harness {
namespace {

Id choose_eos(const std::vector<Id>& expected, std::size_t length, Random& random) {
  if (expected.empty()) return 0;
  const Id due = random.pick(expected);
  if (!random.one_in(3)) return random.one_in(4) ? expected.front() : due;
  const auto size = static_cast<Id>(length);
  // The last three match a token only if they are wrapped or narrowed.
  return random.pick<Id>({0, -1, size, size - 1, static_cast<Id>(random.below(length)), due - size,
                          due + (Id{1} << 16), due + (Id{1} << 32)});
}

std::int64_t choose_limit(std::size_t steps, Random& random) {
  const auto all = static_cast<std::int64_t>(steps);
  const auto some = static_cast<std::int64_t>(random.below(steps + 1));
  const std::int64_t odd =
      random.pick<std::int64_t>({0, 0, -1, -all, 1, 1000, 0x7FFFFFFF, std::int64_t{1} << 32});
  return random.pick({all, all, all + 1, all + 5, all - 1, some, odd});
}

// How many of the recipe's rows one request may hold. Padding is cheap, so it counts for less.
std::size_t most_rows(const Recipe& recipe, const Form& form) {
  const std::size_t length = form.length_near(recipe.length);
  return (is_padded(recipe, form) ? kMostWork / 2 : 16384) / length;
}

}  // namespace

Trial make_loop(const Recipe& recipe, const Terms& terms, Random& random) {
  const Form form = choose_form(terms, kLoopOps, Input::kLogits, random);
  const Step first = make_step(recipe, form, random);
  Case request{.op = form.op, .settings = first.settings, .dtype = form.dtype};
  const std::size_t wanted =
      random.one_in(40) ? static_cast<std::size_t>(random.log_uniform(16, 2200)) : random.below(9);
  const std::size_t steps = std::min(wanted, std::max<std::size_t>(most_rows(recipe, form), 3));
  const bool ragged = random.one_in(2);

  std::vector<Id> expected;
  for (std::size_t step = 0; step < steps; ++step) {
    Recipe next = varied(recipe, random);
    if (ragged) next.length = static_cast<std::uint32_t>(random.between(1, recipe.length + 3));
    request.rows.push_back(step == 0 || random.one_in(8)
                               ? first.row
                               : make_row(next, form, first.settings.temperature, random));
    Aimer aimer(request.rows.back(), request.settings, form, random);
    const SafeDraw safe = aimer.safe_draw();
    expected.push_back(safe.token);
    request.draws.push_back(random.one_in(6) ? aimer.draws(5, recipe.ulps).front() : safe.draw);
  }
  // A long loop is there for its late steps, so it must not end early.
  const bool runs_out = steps > 8 && !random.one_in(4);
  request.eos_token_id = runs_out ? -1 : choose_eos(expected, first.row.size(), random);
  request.max_new_tokens =
      runs_out ? static_cast<std::int64_t>(steps) : choose_limit(steps, random);
  if (request.seeded()) {
    request.draws.clear();
    request.seed = choose_seed(random);
  } else if (!runs_out && random.one_in(3)) {
    request.draws.resize(random.below(steps + 3), 0.5);
  }
  return {request};
}

// Each row has one token that is sure to come, so this serves a seeded loop too.
Trial make_late_eos(const Recipe& recipe, const Terms& terms, Random& random) {
  const Form form = choose_form(terms, kLoopOps, Input::kLogits, random);
  const std::size_t length = form.length_near(recipe.length);
  Case request{.op = form.op,
               .settings = {.top_p = 0.5, .scan = form.scan},
               .dtype = form.dtype,
               .max_new_tokens = 3};
  for (std::int64_t step = 0; step < request.max_new_tokens; ++step) {
    const std::size_t token = length - 1 - random.below(length / 8 + 1);
    Sketch logits(length, -12);
    logits[token] = 12;
    request.rows.push_back(form.row_from(logits, 1));
    if (!request.seeded()) request.draws.push_back(0.5);
    if (step == 1) request.eos_token_id = static_cast<Id>(token);
  }
  if (request.seeded()) request.seed = choose_seed(random);
  return {request};
}

// The second row shares with the first whatever a cache might be keyed on; then the first returns.
Trial make_history(const Recipe& recipe, const Terms& terms, Random& random) {
  const Form form = choose_form(terms, {}, recipe.input, random);
  Step second = make_step(recipe, form, random);
  const double temperature = second.settings.temperature;
  Recipe other = varied(recipe, random);
  Step first = second;
  switch (random.below(4)) {
    case 0:
      other.length = static_cast<std::uint32_t>(
          second.row.size() + (random.one_in(8) ? random.between(1, 600) : random.between(1, 9)));
      other.order = Order::kAscending;
      first = make_step(other, form, random);
      break;
    case 1:
      first = aim_step(second.row,
                       random.one_in(2) && temperature > 0 && temperature < 1 ? 1 : temperature,
                       other, form, random);
      break;
    case 2:
      first.row = make_row(other, form, temperature, random);
      break;
    default:
      std::iter_swap(std::max_element(first.row.begin(), first.row.end()),
                     first.row.data() + random.below(first.row.size()));
  }
  Trial trial = {request_for(std::move(first), recipe.draws, form, random)};
  trial.push_back(request_for(std::move(second), recipe.draws, form, random));
  trial.push_back(trial.front());
  return trial;
}

Trial make_batch(const Recipe& recipe, const Terms& terms, Random& random) {
  const Form form = choose_form(terms, terms.subject.batch_ops(), recipe.input, random);
  const std::size_t length = form.length_near(recipe.length);
  const std::size_t wanted = random.one_in(24)
                                 ? random.pick<std::size_t>({1, 9, 17, 33, 65, 129, 257})
                                 : random.between(2, 5);
  const std::size_t size = std::min(wanted, std::max<std::size_t>(most_rows(recipe, form), 2));
  const std::size_t tokens = size > 8 ? std::min<std::size_t>(recipe.draws, 16) : recipe.draws;
  const std::size_t count =
      std::clamp<std::size_t>(tokens, 1, std::max<std::size_t>(kMostWork / 8 / length, 2));
  const bool at_random = !uses_aimed_draws(form, random);

  Case batch{.op = Op::kBatch};
  for (std::size_t row = 0; row < size; ++row) {
    Step step = make_step(varied(recipe, random), form, random);
    batch.requests.push_back(at_random ? request_at_random(std::move(step), count, form, random)
                                       : request_with_draws(std::move(step), form));
  }
  Trial trial = {batch};
  const Case& alone = batch.requests[random.below(size)];
  if (alone.seeded() || alone.uniform_draws) trial.insert(trial.begin(), alone);
  return trial;
}

}  // namespace nucert::harness
