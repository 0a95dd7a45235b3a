// A run's counts as keys of a JSON report. Those of each property go with the property.
#pragma once

#include "certify/formats/json.h"
#include "certify/run/tally.h"

namespace nucert::harness {

std::uint64_t count_at(const Json& object, const char* key);

void write_counts(const Counts& counts, Json& object);
Counts to_counts(const Json& object);

}  // namespace nucert::harness
