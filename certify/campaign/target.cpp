#include "certify/campaign/target.h"

#include <algorithm>

namespace nucert::harness {

namespace fs = std::filesystem;

FuzzTarget::FuzzTarget(const Path& executable, const Path& work, const Path& corpus)
    : name(executable.filename()), program(fs::absolute(executable)) {
  if (name.starts_with("fuzz_")) name.erase(0, 5);
  working_corpus = work / "corpus" / name;
  tracked_corpus = corpus / "fuzz" / name;
  regressions = corpus / "inputs" / name;
  artifacts = work / "artifacts" / name;
  kept = work / "kept" / name;
  findings = work / "findings" / name;
  log = work / "logs" / (name + ".log");
  for (const Path& folder : {working_corpus, artifacts, kept, log.parent_path()})
    fs::create_directories(folder);
}

std::vector<std::string> FuzzTarget::corpus_arguments() const {
  std::vector<std::string> folders;
  for (const Path& folder : {working_corpus, tracked_corpus, regressions, kept}) {
    if (fs::is_directory(folder)) folders.push_back(fs::absolute(folder));
  }
  return folders;
}

std::uintmax_t FuzzTarget::longest_input() const {
  // Room for a recipe with 200 edits, or for a small file. Longer inputs slow the search.
  std::uintmax_t longest = 2048;
  for (const std::string& folder : corpus_arguments()) {
    std::error_code gone;  // A running fuzzer removes the inputs that it has shortened.
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
      const std::uintmax_t size = entry.file_size(gone);
      if (!gone) longest = std::max(longest, size);
    }
  }
  return longest;
}

std::vector<fs::path> files_of(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.is_regular_file()) paths.push_back(entry.path());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

}  // namespace nucert::harness
