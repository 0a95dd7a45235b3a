// A job's tally, as it goes to the process that started the job.
#pragma once

#include <string>

#include "certify/run/tally.h"

namespace nucert::harness {

std::string write_tally(const Tally& tally);
Tally read_tally(std::string_view text);

}  // namespace nucert::harness
