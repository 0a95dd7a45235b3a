#include "certify/reports/wording.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "certify/reports/safe_text.h"

#include "harness/judge/statistics.h"
#include "harness/model/text.h"

namespace nucert::harness {
namespace {

// Beside a certificate, an error above this needs a word of explanation.
constexpr double kStartlingError = 0.01;

std::string declarations(const Description& subject) {
  std::string text = fmt::format("ops {}; input {}; dtype {}; scan {}; features {}; vocab {} to {}",
                                 names_text(subject.ops), names_text(subject.inputs),
                                 names_text(subject.dtypes), names_text(subject.scans),
                                 subject.features.empty() ? "none" : names_text(subject.features),
                                 grouped(subject.least_vocab), grouped(subject.most_vocab));
  if (subject.chain) {
    text += "; chain";
    for (const Link link : *subject.chain) text += fmt::format(" {}", name_of(link));
  }
  if (subject.logprobs) text += fmt::format("; logprobs {}", name_of(*subject.logprobs));
  if (subject.arithmetic) text += fmt::format("; arithmetic {}", name_of(*subject.arithmetic));
  if (subject.max_logit != Description().max_logit)
    text += "; max_logit " + exact_text(subject.max_logit);
  return text;
}

Properties failed_properties(const Decision& decision) {
  Properties failed;
  for (const PropertyResult& result : decision.properties)
    failed.add_if(result.property, result.status == Status::kFailed);
  return failed;
}

std::string sources_text(const Ledger& ledger) {
  std::string text;
  for (const Source source : EnumSet<Source>::all().members()) {
    const SourceCounts& from = ledger.sources.at(static_cast<std::size_t>(source));
    if (from.sent + from.skipped == 0) continue;
    std::string details;
    for (const auto& [count, word] : {std::pair{from.failed, "failed"},
                                      {from.unsupported, "unsupported"},
                                      {from.skipped, "more skipped"}}) {
      if (count > 0)
        details += fmt::format("{}{} {}", details.empty() ? " (" : ", ", grouped(count), word);
    }
    text += fmt::format("{}{} {}{}", text.empty() ? "" : ", ", grouped(from.sent), name_of(source),
                        details.empty() ? "" : details + ")");
  }
  return text.empty() ? "none" : text;
}

}  // namespace

std::string cases_text(const PropertyResult& result) {
  return grouped(result.cases) +
         (result.draws > 0 ? fmt::format(" ({} draws)", grouped(result.draws)) : "");
}

std::string verdict_line(const Report& report, const Decision& decision) {
  const Terms& terms = report.setup.terms;
  const char* const verdict = decision.verdict == Verdict::kRejected ? "Rejected"
                              : report.interrupted && !failed_properties(decision).empty()
                                  ? "Failed, and then interrupted,"
                              : decision.clean_shard ? "No failure in this shard"
                              : decision.verdict == Verdict::kInconclusive ? "Inconclusive"
                              : report.setup.effort                        ? "Certified"
                              : report.is_campaign() ? "Fuzzing found no failure"
                                                     : "Every stored case passed";
  std::string line = fmt::format("{} at level {}", verdict, name_of(terms.level));
  if (report.setup.effort == Effort::kSmoke && decision.verdict == Verdict::kCertified)
    line += ", by a smoke test only";
  if (!terms.subject.has_top_p()) line += ", without top-p";
  if (!terms.departures().empty()) line += "; departures: " + names_text(terms.departures());
  if (!report.setup.waivers.empty())
    line += printable(fmt::format("; waived: {}", fmt::join(report.setup.waivers, ", ")));
  if (terms.least_tolerance > 0)
    line += "; tolerance raised to " + exact_text(terms.least_tolerance);
  if (terms.max_error) line += "; error capped at " + exact_text(*terms.max_error);
  return line;
}

std::string option_text(const Report& report, std::string_view flag, std::string_view keyword,
                        const std::vector<std::string>& values) {
  return report.python_arguments.empty()
             ? fmt::format("--{} {}", flag, fmt::join(values, ","))
             : fmt::format(R"({}=["{}"])", keyword, fmt::join(values, R"(", ")"));
}

std::vector<std::string> verdict_notes(const Report& report, const Decision& decision,
                                       Detail detail) {
  std::vector<std::string> notes;
  const Properties failed = failed_properties(decision);
  if (!failed.empty()) notes.push_back("Failed: " + names_text(failed) + ".");
  if (!decision.would_certify.empty()) {
    std::vector<std::string> names;
    for (const Departure departure : decision.would_certify.members())
      names.emplace_back(name_of(departure));
    notes.push_back(
        "Departures explain every failure of this run, but a fault can look like one. If they are "
        "intended, run again with " +
        option_text(report, "allow", "departures", names) + ".");
  }
  if (!report.curing_limits.empty()) {
    notes.push_back(
        "Every failing case has a setting or a logit that few people send. If the sampler is never "
        "given those, run again with " +
        (report.python_arguments.empty() ? "--declare '" + report.curing_limits + "'."
                                         : "**" + report.curing_limits + "."));
  }
  for (std::string doubt : decision.doubts) {
    if (!doubt.empty())
      doubt[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(doubt[0])));
    notes.push_back(doubt + ".");
  }
  if (!decision.stale_waivers.empty())
    notes.push_back(fmt::format("A waiver is stale, since what it excuses was not seen: {}.",
                                fmt::join(decision.stale_waivers, ", ")));
  for (std::string& sentence : scope_of(report, decision, detail))
    notes.push_back(std::move(sentence));
  return notes;
}

Facts run_facts(const Report& report) {
  const Setup& setup = report.setup;
  Facts facts = {{"subject", setup.terms.subject.name},
                 {"declares", declarations(setup.terms.subject)}};
  facts.emplace_back(
      "run", fmt::format("nucert {}, {}, {:.1f} s", setup.version,
                         setup.effort
                             ? fmt::format("effort {}, seed {}", name_of(*setup.effort), setup.seed)
                         : report.is_campaign() ? "fuzzing"
                                                : "replay",
                         report.seconds));
  facts.emplace_back(
      "cases", sources_text(report.ledger) + (report.is_campaign()
                                                  ? ""
                                                  : fmt::format("; at least {} distinct rows",
                                                                grouped(report.distinct_rows))));
  const double error = report.ledger.worst_error();
  const bool startling =
      error > kStartlingError && report.findings.empty() && setup.terms.least_tolerance < error;
  facts.emplace_back("worst error", rounded_text(error) +
                                        (startling ? " (rounding allows that on some rows, such as "
                                                     "those of vast logits; --max-error caps it)"
                                                   : ""));
  if (report.ledger.smallest_bias < 1) {
    facts.emplace_back("statistics",
                       fmt::format("would have seen a bias of {:.2g} in a token's "
                                   "probability on a short row; false alarms at most {:g} a run",
                                   report.ledger.smallest_bias, kFalseAlarmBudget));
  }
  return facts;
}

std::vector<std::string> replay_words(const Report& report, const std::string& file) {
  const Terms& terms = report.setup.terms;
  std::vector<std::string> words = {report.command.empty() ? "nucert" : report.command.front(),
                                    "replay", file};
  words.insert(words.end(), report.subject_arguments.begin(), report.subject_arguments.end());
  const auto add = [&](const char* flag, std::string_view value) {
    words.insert(words.end(), {flag, std::string(value)});
  };
  add("--level", name_of(terms.level));
  for (const Departure departure : terms.allowed.members()) add("--allow", name_of(departure));
  if (terms.max_error) add("--max-error", exact_text(*terms.max_error));
  if (terms.least_tolerance > 0) add("--tolerance", exact_text(terms.least_tolerance));
  const SubjectSetup& setup = report.subject_setup;
  if (!setup.overlay.like.empty()) add("--like", setup.overlay.like);
  if (!setup.overlay.declared.empty()) add("--declare", setup.overlay.declared);
  if (setup.timeout) add("--timeout", exact_text(*setup.timeout));
  if (setup.startup_timeout) add("--startup-timeout", exact_text(*setup.startup_timeout));
  return words;
}

}  // namespace nucert::harness
