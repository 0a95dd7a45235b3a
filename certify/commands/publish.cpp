#include "certify/commands/publish.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <map>

#include <boost/algorithm/string/replace.hpp>

#include "certify/commands/findings_folder.h"
#include "certify/formats/input_error.h"
#include "certify/formats/protocol.h"
#include "certify/formats/protocol_json.h"
#include "certify/reports/json_report.h"
#include "certify/reports/safe_text.h"
#include "certify/reports/wording.h"
#include "certify/reports/writers.h"
#include "certify/runner/descriptor.h"
#include "certify/runner/output_file.h"

namespace nucert::harness {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLongestInlineCases = 1500;

std::string_view environment(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Replays a file of cases, or with "-", these lines.
std::string replay_of(const Report& report, const std::string& file, const Trial& trial = {}) {
  if (report.python_arguments.empty()) {
    std::vector<std::string> print = {"printf", "%s\\n"};
    std::ranges::move(write_trial(trial), std::back_inserter(print));
    return (trial.empty() ? "" : shell_words(print) + " | ") +
           shell_words(replay_words(report, file));
  }
  // Cases hold only names and numbers, so this is the one word of theirs that Python lacks.
  const std::string cases =
      trial.empty() ? json_text(file)
                    : boost::replace_all_copy(json_text(from_trial(trial)), ":true", ":True");
  std::string arguments = report.python_arguments;
  arguments.insert(std::min(arguments.find(','), arguments.size()), ", " + cases);
  return "assert nucert.replay(" + arguments + ")";
}

// Short cases travel in the command itself. Long ones are in the JSON report, or else are saved.
std::string replay_command(const Finding& finding, const Report& report,
                           const OutputFlags& output) {
  const bool python = !report.python_arguments.empty();
  if (!python && !report.subject_arguments.empty() && report.subject_arguments.front() == "--fds")
    return "from the program that hosts the subject";
  std::string lines;
  for (const std::string& line : write_trial(finding.counterexample)) lines += line + "\n";
  if (lines.size() <= kLongestInlineCases) return replay_of(report, "-", finding.counterexample);
  // The Python package's own report is gone once it has been read.
  const auto saved = std::ranges::find_if_not(output.json, is_stream);
  if (saved != output.json.end() && !python) return replay_of(report, *saved);
  std::error_code ignored;
  std::string folder = (fs::temp_directory_path(ignored) / "nucert-XXXXXX").string();
  try {
    if (mkdtemp(folder.data()) == nullptr) throw InputError("there is no temporary folder");
    const std::string path = folder + "/" + std::string(name_of(finding.property)) + ".jsonl";
    write_atomically(path, lines);
    return replay_of(report, path);
  } catch (const InputError&) {
    return "run again with --json FILE, and then " + replay_of(report, "FILE");
  }
}

// Throws InputError at the first report that cannot be written. That one is taken out of `output`,
// and so is each stream that has had its report, so that calling again writes the rest anew.
void write_reports(const Report& report, OutputFlags& output, bool& print) {
  // Each is made once, since it may save a file.
  std::map<const Finding*, std::string> commands;
  const ReplayCommand replay = [&](const Finding& finding) {
    if (!commands.contains(&finding)) commands[&finding] = replay_command(finding, report, output);
    return commands.at(&finding);
  };
  const auto write = [&](std::vector<std::string>& paths, bool streams, const auto& text) {
    for (const std::string& path : std::vector(paths)) {
      if (is_stream(path) != streams) continue;
      try {
        require_replaceable(path, output);
        write_atomically(path, text());
        if (streams) std::erase(paths, path);
      } catch (const InputError&) {
        std::erase(paths, path);
        remove_stale(path, output);
        throw;
      }
    }
  };
  if (const std::string folder = std::exchange(output.findings, ""); !folder.empty())
    write_findings(report, folder);
  // What goes to a stream cannot be taken back, so the files come first.
  for (const bool streams : {false, true}) {
    write(output.json, streams, [&] { return write_json_report(report); });
    write(output.junit, streams, [&] { return write_junit_report(report, replay); });
    write(output.html, streams, [&] { return write_html_report(report, replay); });
  }
  if (!std::exchange(print, false)) return;
  const bool colour = isatty(STDOUT_FILENO) != 0 && environment("NO_COLOR").empty() &&
                      environment("TERM") != "dumb";
  try {
    write_all(STDOUT_FILENO, write_text_report(report, replay, colour,
                                               output.verbose ? Detail::kWhole : Detail::kBrief));
  } catch (const std::system_error& error) {
    throw InputError("cannot write to standard output: " + error.code().message());
  }
}

}  // namespace

int publish(Report report, OutputFlags output) {
  std::signal(SIGPIPE, SIG_IGN);
  for (bool print = true;;) {
    try {
      write_reports(report, output, print);
      break;
    } catch (const InputError& error) {
      std::cerr << "nucert: " << printable(error.what()) << "\n";
      report.gaps.emplace_back(error.what());
    }
  }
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
