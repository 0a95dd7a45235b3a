#include "certify/runner/interrupt.h"

#include <csignal>

namespace nucert::harness {
namespace {

volatile std::sig_atomic_t was_interrupted = 0;

}  // namespace

void catch_interrupts() {
  struct sigaction action {};
  action.sa_handler = [](int) { was_interrupted = 1; };
  // Jobs are told with SIGUSR1, so that they do not take it for a second Ctrl-C.
  sigaction(SIGUSR1, &action, nullptr);
  // One request to end may bring two of these: one to the process, and one to its group.
  sigaction(SIGTERM, &action, nullptr);
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  sigaction(SIGINT, &action, nullptr);
}

bool interrupted() { return was_interrupted != 0; }

}  // namespace nucert::harness
