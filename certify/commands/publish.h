// What a user sees of a run: progress, the printed report, report files and the exit code.
#pragma once

#include <chrono>
#include <string>

#include "certify/commands/commands.h"

namespace nucert::harness {

void require_writable(const OutputFlags& output);
int publish(const Report& report, const OutputFlags& output);

// One line on standard error that rewrites itself, if that is a terminal. Otherwise it is silent,
// or with `log` prints a line now and then.
class StatusLine {
 public:
  explicit StatusLine(bool log);
  ~StatusLine();
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;

  // Whether it is time to show something new.
  bool due();
  void show(const std::string& text) const;

 private:
  bool terminal_;
  bool log_;
  std::chrono::steady_clock::time_point last_shown_ = std::chrono::steady_clock::now();
};

}  // namespace nucert::harness
