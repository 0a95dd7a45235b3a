// The JSON report (docs/certifying.md), and a job's tally in the same vocabulary.
#pragma once

#include <string>

#include "certify/formats/file_bytes.h"
#include "certify/run/report.h"

namespace nucert::harness {

std::string write_json_report(const Report& report);
// Throws InputError.
Report read_json_report(const FileBytes& file);

std::string write_tally(const Tally& tally);
Tally read_tally(std::string_view text);

}  // namespace nucert::harness
