// The subject's side of the line protocol.
#pragma once

#include <cstdio>

#include "harness/model/subject.h"

namespace nucert::harness {

// Answers requests from standard input until it ends.
void serve(Subject& subject, std::FILE* output);

// Returns standard output, and sends whatever else is printed from now on to standard error.
std::FILE* take_standard_output();

}  // namespace nucert::harness
