// Where the harness is known to fall short on the catalogue. These samplers are still run, listed
// as misses and counted, but they do not fail a check. A line that is no longer missed does.
#pragma once

#include <string_view>
#include <vector>

#include "harness/model/property.h"

namespace nucert::harness::catalogue {

// There is none for an honest sampler that is rejected, which always fails a check.
enum class Shortfall {
  kNotRejected,
  kMisnamed,      // It is rejected, but its property is not charged.
  kLarge,         // It is rejected with a longer row than it needs.
  kInconclusive,  // Of an honest sampler.
};

struct KnownMiss {
  // The start of a name as the checks print it, as in "fault/" or "fault/sample/f32".
  std::string_view name;
  Shortfall shortfall = Shortfall::kNotRejected;
  Effort up_to = Effort::kQuick;  // A greater effort must get it right.
  Departures under;               // If any, it is missed only when they are allowed.
  std::uint64_t seed = 1;         // One on which it is missed.
};

std::vector<KnownMiss> known_misses();

}  // namespace nucert::harness::catalogue
