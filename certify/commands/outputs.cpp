#include "certify/commands/outputs.h"

#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "certify/formats/file_bytes.h"
#include "certify/formats/input_error.h"
#include "certify/runner/output_file.h"

namespace nucert::harness {
namespace {

namespace fs = std::filesystem;

// How each kind of report starts, and two things that it has held in every release.
using Marks = std::array<std::string_view, 3>;
constexpr Marks kMarksOfSummary[] = {{"{", R"("interrupted":)", R"("targets":)"}};
constexpr Marks kMarksOfReports[] = {{"{", R"("verdict":)", R"("doubts":)"},
                                     {"<?xml", "<testsuites ", R"(<testcase classname="nucert")"},
                                     {"<!DOCTYPE html>", "<td>nucert ", ".not-checked"}};

bool is_report(const std::string& path, std::span<const Marks> kinds = kMarksOfReports) {
  std::error_code ignored;
  if (is_stream(path) || !fs::is_regular_file(path, ignored)) return false;
  try {
    const FileBytes file = open_file(fs::absolute(path));
    const auto holds = [&](std::string_view mark) { return file.bytes.find(mark) != mark.npos; };
    return std::ranges::any_of(kinds, [&](const auto& marks) {
      return file.bytes.starts_with(marks.front()) && std::ranges::all_of(marks, holds);
    });
  } catch (const InputError&) {
    return false;
  }
}

// A terminal or a pipe can be both read and written, and loses nothing by it.
bool is_input(const std::string& path, const OutputFlags& output) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) &&
         std::ranges::any_of(output.inputs, [&](const std::string& input) {
           return fs::equivalent(path, input == "-" ? "/dev/stdin" : input, ignored);
         });
}

}  // namespace

void require_replaceable(const std::string& path, const OutputFlags& output) {
  require_writable(path);
  if (is_input(path, output))
    throw InputError(path + " is an input, and a report would overwrite it");
  if (!is_stream(path) && fs::exists(path) && !fs::is_empty(path) && !is_report(path))
    throw InputError(path + " is not a nucert report, and a report would overwrite it");
}

void require_summary_replaceable(const std::string& path) {
  if (fs::exists(path) && !fs::is_empty(path) && !is_report(path, kMarksOfSummary))
    throw InputError(path + " is not a campaign's summary; name another folder with --work");
}

void require_writable(const OutputFlags& output) {
  std::map<fs::path, const std::vector<std::string>*> formats;
  for (const auto* paths : {&output.json, &output.junit, &output.html}) {
    for (const std::string& path : *paths) {
      require_replaceable(path, output);
      if (!is_stream(path) && formats.try_emplace(target_of(path), paths).first->second != paths)
        throw InputError(path + " is named for two reports, and one would overwrite the other");
    }
  }
}

void remove_stale(const std::string& path, const OutputFlags& output) {
  if (is_input(path, output) || !is_report(path)) return;
  std::error_code error;
  // In a folder that may not be changed, the file can still be emptied.
  if (!fs::remove(target_of(path), error)) fs::resize_file(path, 0, error);
}

void remove_stale(const OutputFlags& output) {
  for (const auto* paths : {&output.json, &output.junit, &output.html}) {
    for (const std::string& path : *paths) remove_stale(path, output);
  }
}

}  // namespace nucert::harness
