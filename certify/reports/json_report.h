// The JSON report (docs/certifying.md).
#pragma once

#include <string>

#include "certify/formats/file_bytes.h"
#include "certify/run/verdict.h"

namespace nucert::harness {

std::string write_json_report(const Report& report);
// Throws InputError.
Report read_json_report(const FileBytes& file);

}  // namespace nucert::harness
