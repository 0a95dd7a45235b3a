// A fuzzing campaign, and the upkeep of its corpus. docs/fuzzing.md describes the folders.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "certify/campaign/target.h"

namespace nucert::harness {

struct FuzzOptions {
  double seconds = 60;  // Of the whole campaign. 0 only replays the corpus.
  unsigned jobs = 1;
  std::uint32_t seed = 0;  // 0 lets libFuzzer choose.
  double timeout = 60;
  std::filesystem::path work;
  std::string nucert;  // How the user runs this program.
};

// Rewrites summary.json as it goes, and calls `progress` with a line of text.
void run_fuzzers(std::vector<FuzzTarget>& targets, const FuzzOptions& options,
                 const std::function<void(const std::string&)>& progress);

// Keeps only inputs that add coverage. With `promote` they also replace the tracked corpus.
void minimise(const FuzzTarget& target, bool promote);

// Adds a finding to the corpus, and returns the file that it went to.
std::filesystem::path promote_finding(const std::filesystem::path& finding,
                                      const std::filesystem::path& corpus);

}  // namespace nucert::harness
