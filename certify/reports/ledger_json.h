// A run's ledger as keys of a JSON report. The counts of each property go with the property.
#pragma once

#include "certify/formats/json.h"
#include "certify/run/report.h"

namespace nucert::harness {

std::uint64_t count_at(const Json& object, const char* key);
std::vector<std::string> texts_at(const Json& object, const char* key);

void write_ledger(const Ledger& ledger, Json& object);
Ledger to_ledger(const Json& object);

Json from_sent(const Sent& sent);
Json from_demands(const Demands& demands);
Demands to_demands(const Json& object);

}  // namespace nucert::harness
