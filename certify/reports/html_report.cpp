#include <algorithm>

#include <fmt/format.h>

#include "certify/reports/charts.h"
#include "certify/reports/safe_text.h"
#include "certify/reports/wording.h"
#include "certify/reports/writers.h"

namespace nucert::harness {
namespace {

// The policy forbids scripts and requests, whatever a subject's text may hold.
constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --page: #fff; --ink: #1b1f24; --faint: #59636e; --rule: #d5dae0;
  --good: #17702f; --bad: #c0202c; --unsure: #8a5d00; --data: #2563c9; --bar: #a9c4ef; }
@media screen and (prefers-color-scheme: dark) {
  :root { --page: #12161c; --ink: #e4e9ef; --faint: #9aa5b1; --rule: #343c46;
    --good: #55c774; --bad: #ff7b7b; --unsure: #e2b341; --data: #79aeff; --bar: #2f4c7a; } }
body { background: var(--page); color: var(--ink); font: 15px/1.5 system-ui, sans-serif;
  max-width: 54rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
header { border-left: 6px solid; padding-left: 1rem; }
header p { color: var(--ink); margin: .2rem 0; }
h1 { font-size: 1.6rem; margin: 0; }
h2 { font-size: 1.15rem; margin: 2rem 0 .5rem; break-after: avoid; }
table { border-collapse: collapse; width: 100%; }
th, td { text-align: left; vertical-align: top; padding: .2rem 1rem .2rem 0; border-top: 1px solid var(--rule); }
th { color: var(--faint); font-weight: normal; white-space: nowrap; width: 1%; }
.properties th:first-child { width: 12rem; } .properties th:nth-child(2) { width: 7rem; }
.properties th:last-child { width: auto; } td[class] { white-space: nowrap; }
section > p { margin: 0 0 .6rem; font-size: 1.05rem; } ul { margin: 0; padding-left: 1.2rem; }
summary { cursor: pointer; margin: .6rem 0 .2rem; break-after: avoid; }
@media print { body { margin: 0; font-size: 13px; } details::details-content { content-visibility: visible; } }
@media screen and (max-width: 32rem) {
  tr, th, td, .properties tr > * { display: block; width: auto; } tr { border-top: 1px solid var(--rule); padding: .2rem 0; }
  th, td { border: 0; padding: 0; } .properties tr:first-child { display: none; } }
code { font: 13px/1.5 ui-monospace, monospace; white-space: pre-wrap; }
.certified, .passed { color: var(--good); } .rejected, .failed { color: var(--bad); }
.inconclusive, .waived, .not-checked { color: var(--unsure); }
figure { margin: 1rem 0; } figure, tr { break-inside: avoid; }
figcaption { color: var(--faint); font-size: 13px; }
svg text { fill: var(--faint); font-size: 12px; }
.grid { stroke: var(--rule); } .bar { fill: var(--bar); } .dot { fill: var(--data); }
.curve { fill: none; stroke: var(--data); stroke-width: 2; }
.threshold { stroke: var(--ink); stroke-dasharray: 2 3; }
line.allowed { stroke: var(--good); stroke-width: 2; } text.allowed { fill: var(--good); }
line.subject { stroke: var(--bad); stroke-width: 2; stroke-dasharray: 6 4; } text.subject { fill: var(--bad); }
</style>
)";

std::string facts_table(const Facts& facts) {
  std::string rows;
  for (const auto& [label, value] : facts) {
    const bool code = value.starts_with("{") || label == "stderr" || label == "replay" ||
                      label == "test" || label == "waive" || label == "command";
    rows += fmt::format("<tr><th>{}</th><td>{}</td></tr>\n", label,
                        code ? "<code>" + markup_safe(value) + "</code>" : markup_safe(value));
  }
  return "<table>\n" + rows + "</table>\n";
}

std::string property_table(const Decision& decision, EnumSet<Status> statuses) {
  std::string rows;
  for (const PropertyResult& result : decision.properties) {
    if (!statuses.has(result.status)) continue;
    const std::string failing =
        result.finding == nullptr ? "" : grouped(result.finding->failing_cases) + " of ";
    rows +=
        fmt::format("<tr><td class=\"id\">{0}</td><td class=\"{1}\">{1}</td><td>{2}</td></tr>\n",
                    name_of(result.property), name_of(result.status),
                    result.status == Status::kNotChecked ? markup_safe(result.note)
                                                         : failing + cases_text(result));
  }
  return rows.empty()
             ? ""
             : "<table class=\"properties\">\n<tr><th>property</th><th>status</th><th>cases, or "
               "why not</th></tr>\n" +
                   rows + "</table>\n";
}

std::string folded_table(const Decision& decision, Status status, std::string_view words) {
  const auto count = std::ranges::count(decision.properties, status, &PropertyResult::status);
  if (count == 0) return "";
  return fmt::format("<details><summary class=\"{}\">{} {}</summary>\n{}</details>\n",
                     name_of(status), count, words, property_table(decision, {status}));
}

// A test for pytest, or else for CTest.
std::string regression_test(const Finding& finding, const Report& report,
                            const ReplayCommand& replay) {
  std::string name(name_of(finding.property));
  std::ranges::replace(name, '-', '_');
  return report.python_arguments.empty()
             ? fmt::format("add_test(NAME {} COMMAND sh -c [=====[{}]=====])", name,
                           replay(finding))
             : fmt::format("def test_{}(): {}", name, replay(finding));
}

}  // namespace

std::string write_html_report(const Report& report, const ReplayCommand& replay) {
  const Decision decision = decide(report);
  std::string page =
      fmt::format("{}<title>{}: {}</title></head><body>\n<header class=\"{}\"><h1>{}</h1>\n", kHead,
                  markup_safe(report.setup.terms.subject.name), name_of(decision.verdict),
                  name_of(decision.verdict), markup_safe(verdict_line(report, decision)));
  page += "<p>" + markup_safe(report.setup.terms.subject.name) + "</p></header>\n";
  for (const MistakeFinding& mistake : report.mistakes) {
    Facts about = mistake_facts(mistake, report);
    about.emplace_back("replay", replay(mistake.example));
    about.emplace_back("test", regression_test(mistake.example, report, replay));
    page += fmt::format("<section><h2 class=\"{}\">{}</h2>\n<p>{}</p>\n{}{}</section>\n",
                        mistake.waived ? "waived" : "failed", markup_safe(mistake_title(mistake)),
                        markup_safe(sentence_of(mistake.cause)), facts_table(about),
                        ranking_chart(mistake.example, report.setup.terms));
  }
  page += "<h2>Scope</h2>\n<ul>\n";
  for (const std::string& note : verdict_notes(report, decision))
    page += "<li>" + markup_safe(note) + "</li>\n";
  Facts facts = run_facts(report);
  facts.emplace_back("command", shell_words(report.command));
  return page + "</ul>\n<h2>What was tested</h2>\n" + facts_table(facts) + "<h2>Properties</h2>\n" +
         property_table(decision, {Status::kFailed, Status::kWaived}) +
         folded_table(decision, Status::kPassed, "passed") +
         folded_table(decision, Status::kNotChecked, "not checked") + "<h2>Measured error</h2>\n" +
         error_chart(report.ledger) + "\n</body></html>\n";
}

}  // namespace nucert::harness
