// The last stage: big integers, at a precision that rises until the answer is certain.
#pragma once

#include "src/candidates.h"

namespace nucert::detail {

struct ExactAnswer {
  Crossing crossing;
  int bits;  // The precision that settled it; 0 for probabilities, whose sums are exact.
};

// Throws PrecisionLimit rather than guess.
ExactAnswer answer_exactly(const Candidates<double>& candidates, Question question);

struct ExactRatio {
  bool reaches;
  int bits;
};

// Whether exp((key - top) / temperature), rounded once, is at least a threshold in (0, 1]. The key
// is below the top.
ExactRatio compare_ratio_exactly(double key, double top, double temperature, double threshold);

// Tests clear this, to show that the properties notice when the error bound is ignored.
inline bool exact_stage_uses_error_bound = true;

}  // namespace nucert::detail
