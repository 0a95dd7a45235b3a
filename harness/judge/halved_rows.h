// A sampler that keeps ties hides a strict threshold on the rows where nothing rounds, since those
// are all ties. On a row such as (1/2, 1/4, 1/4) at a top_p of 0.5, rounding may explain either
// answer. But real arithmetic seldom rounds there, so always keeping more is ground for doubt.
#pragma once

#include <cstdint>

#include "harness/model/subject.h"

namespace nucert::harness {

class StepJudge;

inline constexpr double kHalvedTopP = 0.5;

struct HalvedRows {
  std::uint64_t answered = 0;
  std::uint64_t kept_more = 0;  // Than the first token.

  void add(const HalvedRows& other) {
    answered += other.answered;
    kept_more += other.kept_more;
  }
  bool suggest_strict_threshold() const;
};

// Whether these terms demand an inclusive threshold, and yet no single case can show it.
bool hides_strict_threshold(const Terms& terms);

// Counts an allowed answer to a request whose every step is this judge's, if its row is halved.
HalvedRows count_halved(const StepJudge& judge, const Case& request, const Reply& reply);

}  // namespace nucert::harness
