// Where reports may go. A report replaces only an earlier report or an empty file, and no input.
#pragma once

#include <string>
#include <vector>

namespace nucert::harness {

struct OutputFlags {
  std::vector<std::string> json;
  std::vector<std::string> junit;
  std::vector<std::string> html;
  std::vector<std::string> inputs;  // The words of the command that may name a file to read.
  std::string findings;             // A folder for a report and a script on each finding.
  bool verbose = false;
};

// Each throws InputError if a report may not be written there.
void require_replaceable(const std::string& path, const OutputFlags& output);
void require_summary_replaceable(const std::string& path);
void require_writable(const OutputFlags& output);

// So that an earlier report cannot pass for that of a run which is refused or never finishes.
void remove_stale(const std::string& path, const OutputFlags& output);
void remove_stale(const OutputFlags& output);

}  // namespace nucert::harness
