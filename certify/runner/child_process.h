// A program whose every descendant ends with it, even if this process is killed.
//
// A small supervisor stands between them. It adopts orphans, and kills all that is left when the
// program exits or when the pipe that this process holds to it closes.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "certify/runner/descriptor.h"

namespace nucert::harness {

class ChildProcess {
 public:
  explicit ChildProcess(const std::vector<std::string>& arguments);
  ~ChildProcess();
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  // The status as waitpid gives it, if the program ends within this time.
  std::optional<int> wait_for(std::chrono::milliseconds time);

  Descriptor input;
  Descriptor output;
  Descriptor errors;

 private:
  pid_t supervisor_;
  Descriptor lifeline_;
  Descriptor status_pipe_;
  std::optional<int> status_;
};

// "exit code 3", or "signal 11 (Segmentation fault)".
std::string status_text(int status);

std::string own_executable();

}  // namespace nucert::harness
