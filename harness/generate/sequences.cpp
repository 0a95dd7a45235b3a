// Loops, histories and batches: trials with several rows.
#include <algorithm>

#include "harness/generate/aim.h"
#include "harness/generate/recipe.h"
#include "harness/generate/rows.h"
#include "harness/generate/steps.h"
#include "harness/judge/streams.h"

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

// A model's NaN fills its whole row. A grammar that has no way on masks all of it.
void spoil_row(Case& request, const Terms& terms, Random& random) {
  Values& row = request.rows.front();
  const bool masks = terms.has(Feature::kMasks) && random.one_in(2);
  std::ranges::fill(row, masks ? reference::mask_value(request.settings.input) : NAN);
}

// An aimed draw may lie on an edge, where two right answers differ. Random ones can be compared.
Case comparable_request(Step step, const Recipe& recipe, const Form& form, Random& random) {
  if (!recipe.compared || form.op == Op::kNucleus)
    return request_for(std::move(step), recipe.draws, form, random);
  const std::size_t tokens = affordable(recipe.draws, step.row.size(), form.op);
  return request_at_random(std::move(step), tokens, form, random);
}

Trial make_loop(const Recipe& recipe, const Terms& terms, Random& random) {
  const Form form = choose_form(terms, kLoopOps, Input::kLogits, random);
  const Step first = make_step(recipe, form, random);
  Case request{.op = form.op, .settings = first.settings, .dtype = form.dtype};
  // Most loops start with no output, and a penalty must then learn of each token as it comes.
  if (!request.settings.output_tokens.empty() && random.one_in(2))
    request.settings.output_tokens.clear();
  const std::size_t wanted =
      random.one_in(40) ? static_cast<std::size_t>(random.log_uniform(16, 2200)) : random.below(9);
  const std::size_t steps = std::min(wanted, std::max<std::size_t>(most_rows(recipe, form), 3));
  // On a shorter row, an ID of a bias or a history would lie outside it.
  const bool ragged = random.one_in(2) && !reference::has_edits(request.settings);

  std::vector<Id> expected;
  for (std::size_t step = 0; step < steps; ++step) {
    Recipe next = varied(recipe, random);
    if (ragged) next.length = static_cast<std::uint32_t>(random.between(1, recipe.length + 3));
    // A penalty on the token just made shows only if that token is likely again.
    request.rows.push_back(step == 0 ||
                                   random.one_in(reference::reads_history(request.settings) ? 2 : 8)
                               ? first.row
                               : make_row(next, form, first.settings.temperature, random));
    if (!form.takes(request.rows.back(),
                    after_every_token(request.settings, request.rows.back().size(), steps))) {
      request.rows.pop_back();
      break;
    }
    Aimer aimer(request.rows.back(), request.settings_after(expected), form, random);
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
               .settings = form.conformed({.top_p = 0.5}),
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
  if (!form.takes(first.row, first.settings)) first = second;
  Trial trial = {comparable_request(std::move(first), recipe, form, random)};
  trial.push_back(request_for(std::move(second), recipe.draws, form, random));
  trial.push_back(trial.front());
  if (recipe.compared) trial.push_back(trial.front());
  return trial;
}

// One row is asked alone, and at several places among neighbours that are not like it.
Trial make_batch(const Recipe& recipe, const Terms& terms, Random& random) {
  const EnumSet<Op> ops = terms.subject.batch_ops();
  const Form form = choose_form(terms, recipe.op && ops.has(*recipe.op) ? EnumSet{*recipe.op} : ops,
                                recipe.input, random);
  const std::size_t length = form.length_near(recipe.length);
  const std::size_t unplanned = random.one_in(24)
                                    ? random.pick<std::size_t>({1, 9, 17, 33, 65, 129, 257})
                                    : random.between(2, 5);
  const std::size_t size = terms.subject.batch_size_near(
      recipe.batch_size > 0
          ? recipe.batch_size
          : std::min(unplanned, std::max<std::size_t>(most_rows(recipe, form), 2)));
  const std::size_t tokens =
      size > 8 ? std::min<std::size_t>(recipe.draws, kLeastDraws) : recipe.draws;
  const std::size_t count = std::clamp<std::size_t>(
      tokens, 1, std::max<std::size_t>(kMostWork / 8 / length, recipe.compared ? kLeastDraws : 2));
  const bool at_random =
      form.op != Op::kNucleus && (recipe.compared || !uses_aimed_draws(form, random));
  const auto request_from = [&](const Recipe& own) {
    Step step = make_step(own, form, random);
    return at_random ? request_at_random(std::move(step), count, form, random)
                     : request_with_draws(std::move(step), form);
  };

  const Case alone = request_from(recipe);
  Case batch{.op = Op::kBatch};
  while (batch.requests.size() < size)
    batch.requests.push_back(request_from(varied(recipe, random)));
  const std::size_t place = random.below(size);
  for (std::size_t row = 0; recipe.unseeded_rows && row < size; ++row) {
    if (batch.requests[row].seeded() && (row == (place + 1) % size || random.one_in(2)))
      batch.requests[row].seed = -1 - static_cast<std::int64_t>(row);
  }
  if (recipe.spoiled_row && size > 1)
    spoil_row(batch.requests[(place + random.between(1, size - 1)) % size], terms, random);
  batch.requests[place] = alone;
  if (size > 3 && recipe.compared) batch.requests[random.one_in(2) ? 0 : size - 1] = alone;
  if (size > 6 && recipe.compared) batch.requests[size - 1] = batch.requests[size / 2] = alone;
  if (form.op != Op::kNucleus && !at_random) return {batch};
  return {alone, batch};
}

}  // namespace

constinit const Structure Structure::kLoop = {make_loop, takes_one_of<kLoopOps>};
constinit const Structure Structure::kLateEos = {make_late_eos, takes_one_of<kLoopOps>};
constinit const Structure Structure::kHistory = {make_history};
constinit const Structure Structure::kBatch = {
    make_batch,
    [](const Recipe&, const Description& subject) { return !subject.batch_ops().empty(); }};

}  // namespace nucert::harness
