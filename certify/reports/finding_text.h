// What every form of the report says of a failure, and of the mistake behind it.
#pragma once

#include "certify/reports/wording.h"

namespace nucert::harness {

// The case, what was allowed and what came back.
Facts finding_facts(const Finding& finding);

// "crossing-token-dropped", or "hidden-top-k 40 (waived)".
std::string mistake_title(const MistakeFinding& mistake);
// Its counterexample, how much it matters, and what it breaks.
Facts mistake_facts(const MistakeFinding& mistake, const Report& report,
                    Detail detail = Detail::kWhole);

}  // namespace nucert::harness
