#include "certify/commands/findings_folder.h"

#include <filesystem>

#include <fmt/format.h>

#include "certify/formats/file_bytes.h"
#include "certify/formats/input_error.h"
#include "certify/formats/protocol.h"
#include "certify/formats/protocol_json.h"
#include "certify/reports/safe_text.h"
#include "certify/reports/writers.h"
#include "certify/runner/output_file.h"

namespace nucert::harness {
namespace {

namespace fs = std::filesystem;

// Every file ends with a line that holds this, by which a later run knows it for one of ours.
constexpr std::string_view kSignature = "Found by nucert ";

bool is_finding(const fs::path& path) {
  if (!path.filename().string().starts_with("finding-") || !fs::is_regular_file(path)) return false;
  const FileBytes file = open_file(fs::absolute(path));
  const std::size_t last_line = file.bytes.rfind('\n', file.bytes.size() - 2) + 1;
  return file.bytes.find(kSignature, last_line) != std::string_view::npos;
}

void write_new(const fs::path& path, const std::string& text) {
  if (fs::exists(fs::symlink_status(path)))
    throw InputError(path.string() + " is not a finding, and one would overwrite it");
  write_atomically(path, text);
}

std::string shell_script(const std::string& questions, const Finding& finding,
                         const Report& report) {
  return "#!/bin/sh\necho 'The sampler answers:'\n" + questions +
         posix_words({"printf", "%s\\n", "The right answer:", printable(finding.failure.allowed)}) +
         fmt::format("\n# {}{}.\n", kSignature, printable(report.setup.version));
}

std::string cases_for_command(const Finding& finding, const Report& report) {
  const RowEncoding encoding =
      report.setup.terms.subject.binary_rows ? RowEncoding::kBinary : RowEncoding::kNumbers;
  std::string script = posix_words({"sh", "-c", report.subject_arguments.back()}) + " <<'CASES'\n";
  for (const Case& request : finding.counterexample)
    script += write_request(request, encoding) + "\n";
  return script + "CASES\n";
}

constexpr std::string_view kCallPlugin =
#include "call_plugin.py.inc"
    ;

// A JSON string is a Python one too, if it escapes only what it must.
std::string script_for_plugin(const Finding& finding, const Report& report) {
  return fmt::format("{}\n\nmain({}, {}, {})\n# {}{}.\n", kCallPlugin,
                     json_text(fs::absolute(report.subject_arguments.back()).string()),
                     json_text(json_text(from_trial(finding.counterexample))),
                     json_text(printable(finding.failure.allowed)), kSignature,
                     printable(report.setup.version));
}

}  // namespace

void write_findings(const Report& report, const std::string& folder) {
  try {
    fs::create_directories(folder);
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      if (is_finding(entry.path())) fs::remove(entry.path());
    }
  } catch (const fs::filesystem_error& error) {
    throw InputError("cannot write findings in " + folder + ": " + error.code().message());
  }
  const std::string route =
      report.subject_arguments.empty() ? "" : report.subject_arguments.front();
  for (std::size_t index = 0; index < report.mistakes.size(); ++index) {
    const MistakeFinding& mistake = report.mistakes[index];
    const std::string name = fmt::format("finding-{}", index + 1);
    // Only the Python package knows its function, so it writes that script itself.
    const bool in_python = route == "--plugin" || !report.python_arguments.empty();
    const std::string questions =
        route == "--cmd" ? cases_for_command(mistake.example, report) : mistake.requests;
    const std::string script = !questions.empty() ? name + ".sh" : in_python ? name + ".py" : "";
    write_new(fs::path(folder) / (name + ".md"), write_markdown_report(mistake, report, script));
    if (!questions.empty())
      write_new(fs::path(folder) / script, shell_script(questions, mistake.example, report));
    if (route == "--plugin")
      write_new(fs::path(folder) / script, script_for_plugin(mistake.example, report));
  }
}

}  // namespace nucert::harness
