// The rows of recipes.
#pragma once

#include "harness/generate/form.h"
#include "harness/generate/recipe.h"

namespace nucert::harness {

Values make_row(const Recipe& recipe, const Form& form, double temperature, Random& random);

// Short rows show most, and keep the tolerance narrow. So a subject that takes only long ones gets
// most of them as short rows among tokens that weigh nothing.
bool is_padded(const Recipe& recipe, const Form& form);

// A few heavy tokens, and a tail that holds about this share of the mass.
Values make_tailed_row(std::size_t length, double tail_share, const Form& form, Random& random);

// Two or four equal tokens that weigh everything, padded if the length and the subject allow.
Values make_unrounded_row(const Recipe& recipe, const Form& form, Random& random);

// Logits whose first token's probability is within about 2^(-45 * depth) of the midpoint below
// `threshold`, on either side.
struct NearMidpoint {
  Values logits;
  double threshold;
};
NearMidpoint make_near_midpoint(std::size_t depth, Random& random);

// A position where an off-by-one or a narrow index would show: an end, or beside a power of two.
std::size_t awkward_position(std::size_t length, Random& random);

}  // namespace nucert::harness
