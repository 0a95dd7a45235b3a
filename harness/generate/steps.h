// A question about one row, and how to put it through whichever op a subject offers.
#pragma once

#include "harness/generate/form.h"
#include "harness/generate/recipe.h"

namespace nucert::harness {

struct Step {
  Values row;
  Settings settings;
  Values draws;
};

// A subject may redo the whole row for every token, so one request asks for no more row values
// times tokens than this.
inline constexpr std::size_t kMostWork = std::size_t{1} << 20;

// How many of these tokens one request may ask for, from a row of this length.
std::size_t affordable(std::size_t tokens, std::size_t length, Op op);

// Settings whose penalties go at least as far as those of any step of a loop of this many steps.
Settings after_every_token(Settings settings, std::size_t length, std::size_t steps);

Step make_step(const Recipe& recipe, const Form& form, Random& random);
// Chooses the settings and the draws for a row.
Step aim_step(Values row, double temperature, const Recipe& recipe, const Form& form,
              Random& random);

// Asks for the step's own draws where the op and the level can show what they select, and
// otherwise for `tokens` random ones.
Case request_for(Step step, std::size_t tokens, const Form& form, Random& random);
bool uses_aimed_draws(const Form& form, Random& random);
Case request_with_draws(Step step, const Form& form);
Case request_at_random(Step step, std::size_t tokens, const Form& form, Random& random);
// Adds draws that this arithmetic holds, so that none rounds to 1, until there are `total`.
void add_uniform_draws(Values& draws, std::size_t total, Dtype arithmetic, Random& random);

// The same kind of row as the recipe's, with other details.
Recipe varied(Recipe recipe, Random& random);

std::int64_t choose_seed(Random& random);

}  // namespace nucert::harness
