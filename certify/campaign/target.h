// One libFuzzer program, and the folders that a campaign keeps for it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "harness/model/property.h"

namespace nucert::harness {

struct FuzzTarget {
  using Path = std::filesystem::path;

  FuzzTarget(const Path& executable, const Path& work, const Path& corpus);

  // The working corpus, and then those that are only read.
  std::vector<std::string> corpus_arguments() const;
  // For -max_len, to which libFuzzer also cuts the inputs that it replays.
  std::uintmax_t longest_input() const;

  std::string name;
  Path program;
  Path working_corpus;
  Path tracked_corpus;
  Path regressions;  // Raw inputs that were promoted. Minimising leaves them alone.
  Path artifacts;    // Where libFuzzer puts an input that fails, until it is looked into.
  Path kept;         // Those that were looked into. Every campaign replays them.
  Path findings;
  Path log;

  std::uint64_t executions = 0;
  double seconds = 0;
  std::uint64_t edges = 0;
  std::vector<std::string> finding_files;
  Properties known;
  int repeats = 0;       // Failures that showed nothing new.
  std::string breakage;  // Why it could not run.
};

// In order of name; none if the folder is missing.
std::vector<std::filesystem::path> files_of(const std::filesystem::path& folder);

}  // namespace nucert::harness
