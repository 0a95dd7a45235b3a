// Minimising a corpus, and promoting findings.
#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "certify/campaign/campaign.h"
#include "certify/campaign/fuzzer_run.h"
#include "certify/formats/case_file.h"
#include "certify/formats/input_error.h"
#include "certify/runner/output_file.h"

namespace nucert::harness {
namespace {

namespace fs = std::filesystem;

// Copies before it deletes, so that a kill leaves too much and never too little.
void mirror(const fs::path& from, const fs::path& to) {
  fs::create_directories(to);
  for (const fs::path& file : files_of(from))
    fs::copy_file(file, to / file.filename(), fs::copy_options::skip_existing);
  for (const fs::path& file : files_of(to)) {
    if (!fs::exists(from / file.filename())) fs::remove(file);
  }
}

// To merge, libFuzzer runs itself through a shell and quotes nothing, so it is given plain paths.
class PlainLinks {
 public:
  PlainLinks() : folder_(fs::temp_directory_path() / "nucert-XXXXXX") {
    if (mkdtemp(folder_.data()) == nullptr)
      throw std::system_error(errno, std::generic_category(), "cannot make " + folder_);
  }
  ~PlainLinks() {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }
  PlainLinks(const PlainLinks&) = delete;
  PlainLinks& operator=(const PlainLinks&) = delete;

  // The link keeps the last name of the path, which tells a shared program its target.
  std::string to(const fs::path& path) {
    std::string name = path.filename();
    std::ranges::replace_if(
        name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
    const fs::path link = fs::path(folder_) / std::to_string(count_++) / name;
    fs::create_directory(link.parent_path());
    fs::create_symlink(fs::absolute(path), link);
    return link;
  }

 private:
  std::string folder_;
  int count_ = 0;
};

}  // namespace

void minimise(const FuzzTarget& target, bool promote) {
  const fs::path merged = target.working_corpus.string() + ".merged";
  fs::remove_all(merged);
  fs::create_directories(merged);
  PlainLinks links;
  // Without counters an input stays only for an edge of its own, which keeps the corpus small.
  std::vector<std::string> arguments = {
      links.to(target.program), "-set_cover_merge=1",
      "-use_counters=0",        "-max_len=" + std::to_string(target.longest_input()),
      "-close_fd_mask=1",       "-artifact_prefix=" + links.to(target.artifacts) + "/",
      links.to(merged)};
  for (const std::string& folder : target.corpus_arguments()) arguments.push_back(links.to(folder));
  FuzzerRun run(arguments);
  if (run.finish() != 0 || files_of(merged).empty() || !files_of(target.artifacts).empty()) {
    write_atomically(target.log, run.log_tail);
    throw std::runtime_error("the corpus of " + target.name +
                             " is unchanged, since merging did not finish cleanly; see " +
                             target.log.string());
  }
  mirror(merged, target.working_corpus);
  if (promote) mirror(merged, target.tracked_corpus);
  fs::remove_all(merged);
}

fs::path promote_finding(const fs::path& finding, const fs::path& corpus) {
  const FileBytes file = open_file(finding);
  if (!fs::is_directory(corpus)) throw InputError("there is no corpus folder " + corpus.string());
  if (finding.extension() == ".input") {
    const fs::path folder = corpus / "inputs" / fs::absolute(finding).parent_path().filename();
    fs::path path = folder / (finding.stem().string() + "-" +
                              std::to_string(std::hash<std::string_view>()(file.bytes)));
    fs::create_directories(folder);
    write_atomically(path, file.bytes);
    return path;
  }
  std::string lines;
  for (const std::vector<StoredCase>& trial : read_case_file(file).trials) {
    for (const StoredCase& stored : trial)
      lines += write_case_file({stored.request},
                               stored.note.empty() ? finding.stem().string() : stored.note);
  }
  if (lines.empty()) throw InputError(finding.string() + " holds no case");
  fs::path path = corpus / "cases/regressions.jsonl";
  fs::create_directories(path.parent_path());
  std::string text = fs::exists(path) ? decode_text(open_file(path)) : "";
  if (!text.empty() && !text.ends_with('\n')) text += '\n';
  if (text.find(lines) == std::string::npos) write_atomically(path, text + lines);
  return path;
}

}  // namespace nucert::harness
