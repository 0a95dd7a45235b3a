// What a user sees of a run: progress, the printed report, report files and the exit code.
#pragma once

#include <chrono>
#include <string>

#include "certify/commands/commands.h"

namespace nucert::harness {

// If one report cannot be written, that is a gap of the run, which all the others then state.
int publish(Report report, OutputFlags output);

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
  // Whether anyone is following it: a log is left alone unless the run has been long.
  bool shown() const { return terminal_ || was_due_; }

 private:
  bool terminal_;
  bool log_;
  bool was_due_ = false;
  std::chrono::steady_clock::time_point last_shown_ = std::chrono::steady_clock::now();
};

}  // namespace nucert::harness
