// Finds the mistakes in one step that together reproduce a subject's wrong answers.
#pragma once

#include "harness/deviations/table.h"

namespace nucert::harness::diagnose {

// Called with each mistake as it is confirmed, and the new cases that showed it, simplest first.
using OnConfirmed = std::function<void(const Deviation&, const std::vector<Case>& examples)>;

// The witnesses are wrong answers from the run. `suspects` are tried before any other mistake.
void search(Prober& prober, std::span<const Answer> witnesses, const Deviations& suspects,
            const OnConfirmed& confirmed);

}  // namespace nucert::harness::diagnose
