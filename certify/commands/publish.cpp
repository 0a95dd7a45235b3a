#include "certify/commands/publish.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <map>

#include "certify/formats/input_error.h"
#include "certify/formats/protocol.h"
#include "certify/reports/json_report.h"
#include "certify/reports/safe_text.h"
#include "certify/reports/wording.h"
#include "certify/reports/writers.h"
#include "certify/runner/output_file.h"

namespace nucert::harness {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLongestInlineCases = 1500;

std::string_view environment(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Short cases travel in the command itself. Long ones are in the JSON report, or else are saved.
std::string replay_command(const Finding& finding, const Report& report,
                           const OutputFlags& output) {
  if (!report.subject_arguments.empty() && report.subject_arguments.front() == "--fds")
    return "from the program that hosts the subject (in Python, with nucert.replay)";
  std::vector<std::string> print = {"printf", "%s\\n"};
  std::string lines;
  for (const std::string& line : write_trial(finding.counterexample)) {
    print.push_back(line);
    lines += line + "\n";
  }
  if (lines.size() <= kLongestInlineCases)
    return shell_words(print) + " | " + shell_words(replay_words(report, "-"));
  if (!output.json.empty()) return shell_words(replay_words(report, output.json.front()));
  std::error_code ignored;
  std::string folder = (fs::temp_directory_path(ignored) / "nucert-XXXXXX").string();
  if (mkdtemp(folder.data()) == nullptr)
    return "run again with --json FILE, and then " + shell_words(replay_words(report, "FILE"));
  const std::string path = folder + "/" + std::string(name_of(finding.property)) + ".jsonl";
  write_atomically(path, lines);
  return shell_words(replay_words(report, path));
}

}  // namespace

void require_writable(const OutputFlags& output) {
  std::map<fs::path, const std::vector<std::string>*> formats;
  for (const auto* paths : {&output.json, &output.junit, &output.html}) {
    for (const std::string& path : *paths) {
      require_writable(path);
      if (is_stream(path)) continue;
      const auto named = formats.try_emplace(fs::weakly_canonical(fs::absolute(path)), paths).first;
      if (named->second != paths)
        throw InputError(path + " is named for two reports, and one would overwrite the other");
    }
  }
}

void remove_stale(const OutputFlags& output, const std::vector<std::string>& inputs) {
  for (const auto* paths : {&output.json, &output.junit, &output.html}) {
    for (const std::string& path : *paths) {
      std::error_code ignored;
      for (const std::string& input : inputs) {
        if (fs::equivalent(path, input, ignored))
          throw InputError(path + " is an input, and a report would overwrite it");
      }
      if (is_stream(path) || !fs::exists(path, ignored)) continue;
      // A link stays, since the report is written through it.
      if (fs::is_symlink(path)) {
        fs::resize_file(path, 0);
      } else {
        fs::remove(path);
      }
    }
  }
}

int publish(const Report& report, const OutputFlags& output) {
  // Each is made once, since it may save a file.
  std::map<const Finding*, std::string> commands;
  const ReplayCommand replay = [&](const Finding& finding) {
    if (!commands.contains(&finding)) commands[&finding] = replay_command(finding, report, output);
    return commands.at(&finding);
  };

  // The files come first, in case standard output is a pipe that has closed.
  std::string trouble;
  try {
    for (const std::string& path : output.json) write_atomically(path, write_json_report(report));
    for (const std::string& path : output.junit)
      write_atomically(path, write_junit_report(report, replay));
    for (const std::string& path : output.html)
      write_atomically(path, write_html_report(report, replay));
  } catch (const InputError& error) {
    trouble = error.what();
  }
  const bool colour = isatty(STDOUT_FILENO) != 0 && environment("NO_COLOR").empty() &&
                      environment("TERM") != "dumb";
  std::cout << write_text_report(report, replay, colour) << std::flush;
  if (!trouble.empty()) throw std::runtime_error(trouble);

  const Decision decision = decide(report);
  if (decision.verdict == Verdict::kRejected) return kRejected;
  return decision.verdict == Verdict::kCertified || decision.clean_shard ? kDone : kInconclusive;
}

StatusLine::StatusLine(bool log) : terminal_(isatty(STDERR_FILENO) != 0), log_(log) {}

StatusLine::~StatusLine() {
  if (terminal_) show("");
}

bool StatusLine::due() {
  const auto now = std::chrono::steady_clock::now();
  if (now - last_shown_ < std::chrono::milliseconds(terminal_ ? 100 : 20000)) return false;
  last_shown_ = now;
  was_due_ = true;
  return true;
}

// Padded with spaces, since a dumb terminal has no code that clears a line.
void StatusLine::show(const std::string& text) const {
  constexpr std::size_t kColumns = 78;
  if (terminal_)
    std::cerr << (text + std::string(kColumns, ' ')).substr(0, kColumns) + '\r' << std::flush;
  if (!terminal_ && log_) std::cerr << text + '\n';
}

}  // namespace nucert::harness
