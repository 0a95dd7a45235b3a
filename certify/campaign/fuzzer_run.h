// One run of a libFuzzer program, watched through what it prints.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "certify/runner/child_process.h"

namespace nucert::harness {

class FuzzerRun {
 public:
  explicit FuzzerRun(const std::vector<std::string>& arguments);

  // Takes in what it has printed, waiting up to this long. Returns its status once it has ended.
  std::optional<int> update(std::chrono::milliseconds wait);
  // Nothing if the user interrupts.
  std::optional<int> finish();

  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  std::uint64_t executions = 0;
  std::uint64_t edges = 0;
  std::string output;
  std::string log_tail;

 private:
  void read_figures();

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  ChildProcess child_;
  std::string unfinished_line_;
};

}  // namespace nucert::harness
