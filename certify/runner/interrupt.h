// Ctrl-C and SIGTERM ask a run to wind up. A second Ctrl-C ends it at once.
#pragma once

namespace nucert::harness {

void catch_interrupts();
bool interrupted();

}  // namespace nucert::harness
