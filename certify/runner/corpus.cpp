#include "certify/runner/corpus.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "certify/formats/case_file.h"
#include "certify/formats/input_error.h"
#include "certify/runner/archive.h"
#include "certify/runner/child_process.h"
#include "harness/model/hash.h"

namespace nucert::harness {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> files_in(const fs::path& folder, std::string_view extension) {
  std::vector<std::string> paths;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().extension() == extension) paths.push_back(entry.path());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

class Loader {
 public:
  // The digest covers every file, in order.
  FileBytes open(const std::string& path, const std::string& tensor = "") {
    FileBytes file = unpacked(open_file(path), tensor);
    digest_ = stable_hash(file.bytes, digest_);
    return file;
  }

  GivenRows rows_of(const std::vector<std::string>& paths, const RowFileOptions& options) {
    std::map<std::size_t, RowFile> by_end;
    std::size_t count = 0;
    for (const std::string& path : paths) {
      RowFile file = read_row_file(open(path, options.tensor), options);
      if (file.input == Input::kProbs)
        throw InputError(path + " holds probs, but logits are needed: save their logarithms");
      for (std::size_t row = 0; row < file.count; ++row) {
        if (const auto why = reference::refusal(file.row(row), Input::kLogits))
          throw InputError(path + ": row " + std::to_string(row) + ": " + *why);
      }
      count += file.count;
      by_end.emplace(count, std::move(file));
    }
    return {count, [by_end](std::size_t index) {
              const auto& [end, file] = *by_end.upper_bound(index);
              return file.row(index - (end - file.count));
            }};
  }

  std::string digest() const { return std::to_string(digest_); }

 private:
  std::uint64_t digest_ = kHashOfNothing;
};

}  // namespace

std::string default_corpus() {
  const fs::path installed =
      fs::path(own_executable()).parent_path().parent_path() / "share/nucert/corpus";
  return fs::exists(installed) ? installed.string() : NUCERT_SOURCE_CORPUS;
}

LoadedMaterial load_material(const std::string& corpus,
                             const std::vector<std::string>& logits_files,
                             const RowFileOptions& options) {
  Loader loader;
  Material material;
  for (const std::string& path : files_in(fs::path(corpus) / "cases", ".jsonl")) {
    for (Trial& trial : trials_of(read_case_file(loader.open(path))))
      material.stored.push_back(std::move(trial));
  }
  material.real_rows = loader.rows_of(files_in(fs::path(corpus) / "real", ".npy"), {});
  if (material.stored.empty() && material.real_rows.count == 0) {
    throw InputError("there is no corpus in " + corpus +
                     ": it needs cases/*.jsonl or real/*.npy; name another with --corpus");
  }
  material.user_rows = loader.rows_of(logits_files, options);
  return {std::move(material), loader.digest()};
}

}  // namespace nucert::harness
