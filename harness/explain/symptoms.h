// What is said of failures that no known mistake reproduces. It is only what was seen.
#pragma once

#include <span>
#include <string>

#include "harness/judge/assessment.h"

namespace nucert::harness::diagnose {

struct Symptom {
  std::string text;            // It follows "It".
  std::size_t row_length = 0;  // 0 for a row that is as short as the subject takes.
  EnumSet<Link> links;         // Those that are on and need not be, other than top-p.
  bool in_batch = false;
};

Symptom symptom_of(const Seen& seen, const Terms& terms);
// The same, from no more than a failure's own record.
std::string symptom_text(const Failure& failure);

// The commonest symptoms, and what all of the failing cases had in common.
std::string summary_of(std::span<const Symptom> symptoms);

}  // namespace nucert::harness::diagnose
