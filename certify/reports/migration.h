// Brings a report that an earlier version wrote up to date, so that nothing else need know of
// those.
#pragma once

#include "certify/formats/json.h"

namespace nucert::harness {

// Adds the keys that the report lacks. Throws InputError if it cannot be read.
void migrate(Json& report);

}  // namespace nucert::harness
