// Whether a sampler fails only on settings or logits that few people send.
#pragma once

#include <string>

#include "certify/explain/findings.h"

namespace nucert::harness {

// The fewest limits that would have kept every failing case out of the run, as keys of a
// description in JSON: {"ranges": {"top_p": [0.01, 1]}}. Empty if there are none.
std::string limits_that_would_cure(const Tally& tally, const Inquiry& inquiry);

}  // namespace nucert::harness
