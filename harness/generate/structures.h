// The trials of the structures that are more than one row.
#pragma once

#include "harness/generate/random.h"
#include "harness/generate/recipe.h"

namespace nucert::harness {

Trial make_loop(const Recipe& recipe, const Terms& terms, Random& random);
Trial make_late_eos(const Recipe& recipe, const Terms& terms, Random& random);
Trial make_history(const Recipe& recipe, const Terms& terms, Random& random);
Trial make_batch(const Recipe& recipe, const Terms& terms, Random& random);
Trial make_invalid(const Recipe& recipe, const Terms& terms, Random& random);

Trial make_everyday(const Recipe& recipe, const Terms& terms, Random& random);

Trial make_frequencies(const Recipe& recipe, const Terms& terms, Random& random);
Trial make_seeding(const Recipe& recipe, const Terms& terms, Random& random);
Trial make_batch_noise(const Recipe& recipe, const Terms& terms, Random& random);
Trial make_tail(const Recipe& recipe, const Terms& terms, Random& random);

Trial make_scenario(const Recipe& recipe, const Terms& terms, Random& random);

}  // namespace nucert::harness
