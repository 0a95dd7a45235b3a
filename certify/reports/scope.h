// What a verdict covers, and what it does not.
#pragma once

#include <string>
#include <vector>

#include "certify/run/verdict.h"

namespace nucert::harness {

// A terminal gets what a reader must act on. Files and --verbose get everything.
enum class Detail { kBrief, kWhole };

// A few sentences, which every form of the report gives beside the verdict.
std::vector<std::string> scope_of(const Report& report, const Decision& decision,
                                  Detail detail = Detail::kWhole);

}  // namespace nucert::harness
