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

Step make_step(const Recipe& recipe, const Form& form, Random& random);
// Chooses top_k, top_p and the draws for a row.
Step aim_step(Values row, double temperature, const Recipe& recipe, const Form& form,
              Random& random);

// Asks for the step's own draws where the op and the level can show what they select, and
// otherwise for `tokens` random ones.
Case request_for(Step step, std::size_t tokens, const Form& form, Random& random);
bool uses_aimed_draws(const Form& form, Random& random);
Case request_with_draws(Step step, const Form& form);
Case request_at_random(Step step, std::size_t tokens, const Form& form, Random& random);

// The same kind of row as the recipe's, with other details.
Recipe varied(Recipe recipe, Random& random);

std::int64_t choose_seed(Random& random);

}  // namespace nucert::harness
