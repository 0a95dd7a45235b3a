// RapidCheck generators of valid logits, top_p and draws, for the five named properties.
//
// Arbitrary doubles would never tie or meet a boundary. So logits come from small families, and
// top_p and the draws are usually placed on a cumulative value of their row, or an ulp beside it.
// They are placed again whenever the row shrinks, so a counterexample stays on its boundary.
#pragma once

#include <rapidcheck.h>

#include <cstdint>
#include <ostream>
#include <vector>

#include "reference/step.h"

namespace nucert::property_test {

using reference::Id;
using Logits = std::vector<double>;

// The largest draw.
inline constexpr double kLastDraw = 1 - 0x1p-53;

struct Step {
  Logits logits;
  double top_p;
  double draw;
};

// The arguments of top_p_sampling. The numbers of rows and draws may differ.
struct Generation {
  std::vector<Logits> step_logits;
  std::vector<double> draws;
  double top_p;
  Id eos_token_id;
  std::int64_t max_new_tokens;
};

rc::Gen<Step> steps();
rc::Gen<Generation> generations();

// RapidCheck would print a double with six digits, which hides an ulp.
std::ostream& operator<<(std::ostream& out, const Step& step);
std::ostream& operator<<(std::ostream& out, const Generation& generation);

}  // namespace nucert::property_test
