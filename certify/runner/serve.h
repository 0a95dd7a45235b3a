// The subject's side of the line protocol.
#pragma once

#include "properties/model/subject.h"

namespace nucert::harness {

// Answers requests from standard input on the descriptor `output`, until the input ends.
void serve(Subject& subject, int output);

}  // namespace nucert::harness
