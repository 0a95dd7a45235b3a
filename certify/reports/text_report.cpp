#include <fmt/core.h>

#include "certify/reports/safe_text.h"
#include "certify/reports/wording.h"
#include "certify/reports/writers.h"

namespace nucert::harness {
namespace {

constexpr int kRed = 31;
constexpr int kGreen = 32;
constexpr int kYellow = 33;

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

std::string write_text_report(const Report& report, const ReplayCommand& replay, bool colour) {
  const Decision decision = decide(report);
  const auto painted = [&](const std::string& text, int code) {
    return colour ? fmt::format("\x1b[{}m{}\x1b[0m", code, text) : text;
  };
  std::string text = facts_text(run_facts(report), 0, 13) +
                     fmt::format("\n{:<21}{:<13}{}\n", "property", "status", "cases");
  for (const PropertyResult& result : decision.properties) {
    // A replay reaches few properties, and the rest would bury them.
    if (!report.setup.effort && result.status == Status::kNotChecked) continue;
    const int code = result.status == Status::kPassed   ? kGreen
                     : result.status == Status::kFailed ? kRed
                                                        : kYellow;
    text += fmt::format("{:<21}{}{}\n", name_of(result.property),
                        painted(fmt::format("{:<13}", name_of(result.status)), code),
                        result.status == Status::kNotChecked ? result.note : cases_text(result));
  }
  for (const PropertyResult& result : decision.properties) {
    if (result.finding == nullptr) continue;
    const bool waived = result.status == Status::kWaived;
    text += "\n" +
            painted(fmt::format("{} {} ({} failing)", name_of(result.property),
                                waived ? "failed, but is waived" : "failed",
                                grouped(result.finding->failing_cases)),
                    waived ? kYellow : kRed) +
            "\n";
    Facts facts = finding_facts(*result.finding);
    facts.emplace_back("replay", replay(*result.finding));
    text += facts_text(facts, 2, 9);
  }
  text += "\n" +
          painted(verdict_line(report, decision) + ".",
                  decision.verdict == Verdict::kCertified  ? kGreen
                  : decision.verdict == Verdict::kRejected ? kRed
                                                           : kYellow) +
          "\n";
  for (const std::string& note : verdict_notes(report, decision)) text += printable(note) + "\n";
  return text;
}

}  // namespace nucert::harness
