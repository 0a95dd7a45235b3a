#include <fmt/format.h>

#include "certify/reports/safe_text.h"
#include "certify/reports/wording.h"
#include "certify/reports/writers.h"

namespace nucert::harness {
namespace {

std::string details(const Finding& finding, const Report& report, const ReplayCommand& replay) {
  std::string text;
  for (const auto& [label, value] : finding_facts(finding))
    text += fmt::format("{}: {}\n", label, value);
  text += "replay: " + replay(finding);
  for (const MistakeFinding& mistake : report.mistakes) {
    if (mistake.properties.has(finding.property))
      text += fmt::format("\n{}: {}", mistake_title(mistake), sentence_of(mistake.cause));
  }
  return markup_safe(text);
}

std::string test_case(std::string_view name, const std::string& body) {
  return fmt::format("    <testcase classname=\"nucert\" name=\"{}\">{}</testcase>\n", name, body);
}

}  // namespace

std::string write_junit_report(const Report& report, const ReplayCommand& replay) {
  const Decision decision = decide(report);
  std::string cases;
  int failures = 0;
  int skipped = 0;
  for (const PropertyResult& result : decision.properties) {
    std::string body;
    if (result.status == Status::kFailed) {
      ++failures;
      body = fmt::format(R"(<failure message="{}">{}</failure>)",
                         markup_safe(diagnosis_of(*result.finding, report.mistakes)),
                         details(*result.finding, report, replay));
    } else if (result.status != Status::kPassed) {
      ++skipped;
      body = result.finding != nullptr
                 ? fmt::format(R"(<skipped message="waived">{}</skipped>)",
                               details(*result.finding, report, replay))
                 : fmt::format(R"(<skipped message="not checked: {}"/>)", markup_safe(result.note));
    }
    cases += test_case(name_of(result.property), body);
  }
  // Otherwise a run that proved nothing would show as green.
  const int errors = decision.verdict == Verdict::kInconclusive && !decision.clean_shard ? 1 : 0;
  std::string notes;
  for (const std::string& note : verdict_notes(report, decision)) notes += " " + note;
  if (errors > 0)
    cases += test_case("verdict",
                       fmt::format(R"(<error message="Inconclusive.{}"/>)", markup_safe(notes)));

  // Jenkins' xUnit schema allows `skipped` on a suite, but not on the list of suites.
  const std::string totals =
      fmt::format(R"(tests="{}" failures="{}" errors="{}" time="{:.3f}")",
                  decision.properties.size() + errors, failures, errors, report.seconds);
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n  <testsuite name=\"{1}\" "
      "{0} skipped=\"{4}\">\n{2}    <system-out>{3}</system-out>\n  </testsuite>\n</testsuites>\n",
      totals, markup_safe(printable(report.setup.terms.subject.name)), cases,
      markup_safe(verdict_line(report, decision) + "." + notes), skipped);
}

}  // namespace nucert::harness
