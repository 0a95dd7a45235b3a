#include <algorithm>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "certify/reports/safe_text.h"
#include "certify/reports/wording.h"
#include "certify/reports/writers.h"

namespace nucert::harness {
namespace {

constexpr int kRed = 31;
constexpr int kGreen = 32;
constexpr int kYellow = 33;
constexpr int kLabelWidth = 13;
constexpr std::size_t kColumns = 100;

// A labelled list, which goes on in further lines where it is long.
std::string folded(const std::string& label, const std::vector<std::string>& items,
                   const std::string& ending = "") {
  if (items.empty()) return "";
  std::string text;
  std::string line = fmt::format("{:<{}}", label, kLabelWidth - 1);
  for (const std::string& item : items) {
    if (line.size() + item.size() + 2 > kColumns)
      text += std::exchange(line, std::string(kLabelWidth - 1, ' ')) + "\n";
    line += " " + item + (&item == &items.back() ? "" : ",");
  }
  return text + line + ending + "\n";
}

// The properties by status. Those that were not checked for one reason share a line.
std::string properties_text(const Report& report, const Decision& decision) {
  std::map<Status, std::vector<std::string>> by_status;
  std::vector<std::pair<std::string, std::vector<std::string>>> by_reason;
  for (const PropertyResult& result : decision.properties) {
    const std::string id(name_of(result.property));
    if (result.status != Status::kNotChecked) {
      by_status[result.status].push_back(result.finding == nullptr
                                             ? id
                                             : fmt::format("{} ({} of {} cases)", id,
                                                           grouped(result.finding->failing_cases),
                                                           grouped(result.cases)));
    } else if (report.setup
                   .effort) {  // A replay reaches few properties, and the rest would bury them.
      auto same =
          std::ranges::find(by_reason, result.note, &decltype(by_reason)::value_type::first);
      if (same == by_reason.end()) same = by_reason.insert(same, {result.note, {}});
      same->second.push_back(id);
    }
  }
  std::string text;
  for (const Status status : {Status::kFailed, Status::kWaived, Status::kPassed})
    text += folded(std::string(name_of(status)), by_status[status]);
  for (const auto& [reason, ids] : by_reason)
    text += folded(reason == by_reason.front().first ? "not checked" : "", ids,
                   ": " + printable(reason));
  return text;
}

std::string closing_line(const Report& report, const Decision& decision) {
  const bool python = !report.python_arguments.empty();
  std::string more = fmt::format("{} says more of {}.", python ? "verbose=True" : "--verbose",
                                 report.setup.terms.subject.name);
  if (decision.verdict != Verdict::kRejected) return more;
  return fmt::format(
      "Next, mend it until its replay passes. {} writes a report to send upstream, and {}",
      python ? "findings=FOLDER" : "--findings FOLDER", more);
}

}  // namespace

std::string facts_text(const Facts& facts, int indent, int label_width) {
  std::string text;
  for (const auto& [label, value] : facts) {
    text += fmt::format("{:{}}{:<{}}", "", indent, label, label_width);
    // Only standard error keeps its lines, and they are marked so that none can pass for ours.
    const bool quoted = label == "stderr";
    for (const char letter : (quoted ? "| " : "") + printable(value, quoted)) {
      text += letter == '\n' ? fmt::format("\n{:{}}| ", "", indent + label_width)
                             : std::string(1, letter);
    }
    text += '\n';
  }
  return text;
}

std::string write_text_report(const Report& report, const ReplayCommand& replay, bool colour,
                              Detail detail) {
  const Decision decision = decide(report);
  const auto painted = [&](const std::string& text, int code) {
    return colour ? fmt::format("\x1b[{}m{}\x1b[0m", code, text) : text;
  };
  const std::string verdict = painted(verdict_line(report, decision) + ".",
                                      decision.verdict == Verdict::kCertified  ? kGreen
                                      : decision.verdict == Verdict::kRejected ? kRed
                                                                               : kYellow) +
                              "\n";
  const bool whole = detail == Detail::kWhole;
  std::string text = verdict;
  for (const MistakeFinding& mistake : report.mistakes) {
    if (mistake.waived && !whole) continue;
    text += fmt::format("\n{}: {}\n",
                        painted(printable(mistake_title(mistake)), mistake.waived ? kYellow : kRed),
                        printable(sentence_of(mistake.cause)));
    Facts facts = mistake_facts(mistake, report, detail);
    facts.emplace_back("replay", replay(mistake.example));
    text += facts_text(facts, 2, 10);
  }
  if (text != verdict) text += "\n";
  for (const std::string& note : verdict_notes(report, decision, detail))
    text += printable(note) + "\n";
  if (!whole) return text + printable(closing_line(report, decision)) + "\n";
  // A log is often read from its end, so the verdict is there too.
  return text + "\n" + facts_text(run_facts(report), 0, kLabelWidth) +
         properties_text(report, decision) + "\n" + verdict;
}

}  // namespace nucert::harness
