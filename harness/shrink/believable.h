// How far a trial is from what an engine meets every day. An engineer believes a failure at a top_p
// of 0.7 on distinct logits, and closes one at 1e-45 as noise.
#pragma once

#include <string>

#include "harness/model/case.h"

namespace nucert::harness {

// Decades by which top_p, the temperature and the largest logit lie beyond their usual ranges.
int extremity(const Trial& trial);

// How many of these it has: tied logits, a top_p next to a cumulative probability, and a draw next
// to 0 or 1. Only short rows are looked at.
int edge_count(const Trial& trial);

// What no model or user gives, such as "a top_p of 1e-30". Empty if there is nothing of the kind.
std::string unusual_input(const Trial& trial);

// The values of top_p to try in place of another, the most believable first.
Values believable_top_p();

// The same ranking on distinct round logits. Tokens that weigh nothing stay as they are.
Values untied(Values logits);

}  // namespace nucert::harness
