#include "certify/run/report.h"

#include <algorithm>
#include <array>
#include <bit>
#include <set>
#include <stdexcept>

#include "certify/run/coverage_gaps.h"
#include "harness/model/text.h"
#include "harness/shrink/believable.h"

namespace nucert {

template <>
std::span<const std::string_view> names_of<harness::Status>() {
  static constexpr std::array<std::string_view, 4> kNames = {"passed", "failed", "waived",
                                                             "not-checked"};
  return kNames;
}

template <>
std::span<const std::string_view> names_of<harness::Verdict>() {
  static constexpr std::array<std::string_view, 3> kNames = {"certified", "rejected",
                                                             "inconclusive"};
  return kNames;
}

namespace harness {
namespace {

// A replay or a shard has only some of a run's cases, so the minimum counts do not apply to it.
bool is_whole_run(const Report& report) { return report.setup.effort && report.shard.count == 1; }

// Half-precision arithmetic leaves many cases too loose to count, through no fault of the subject.
// The properties that it starves are then reported as not checked.
bool only_rounding_starves(const Report& report) {
  const SourceCounts total = report.counts.total();
  return report.setup.terms.subject.has_half_arithmetic() && total.unsupported + total.failed == 0;
}

// The user has accepted a named fault, and so that the cases which it spoils check nothing. A
// waived symptom, such as valid-reply, names no fault.
bool a_waived_fault_starves(const Report& report) {
  return report.counts.total().unsupported == 0 &&
         std::any_of(report.findings.begin(), report.findings.end(), [&](const Finding& finding) {
           return finding.excused || (report.setup.waived.has(finding.property) &&
                                      info(finding.property).kind != PropertyRules::Kind::kSymptom);
         });
}

// Whether too few cases for this property make the run inconclusive.
bool must_be_reached(Property property, const Report& report) {
  // Reports of version 0.1 had only the properties before this one.
  if (!report.counts.has_coverage && property >= Property::kMinP) return false;
  // Every right answer counts for these, so no run is certified without some.
  if (property == Property::kReferenceAgreement ||
      info(property).kind == PropertyRules::Kind::kSymptom)
    return true;
  if (report.setup.waived.has(property) || a_waived_fault_starves(report)) return false;
  // Even a smoke test must check top-p.
  return property == Property::kNucleusMinimality ||
         (demands_coverage(report) && !only_rounding_starves(report));
}

PropertyResult result_for(Property property, const Report& report) {
  const auto index = static_cast<std::size_t>(property);
  PropertyResult result{
      property, Status::kNotChecked, report.counts.cases[index], report.counts.draws[index], "",
      nullptr};
  const auto finding =
      std::find_if(report.findings.begin(), report.findings.end(),
                   [&](const Finding& found) { return found.property == property; });
  const PropertyRules& about = info(property);
  if (finding != report.findings.end()) {
    result.status =
        report.setup.waived.has(property) || finding->excused ? Status::kWaived : Status::kFailed;
    result.cases += finding->failing_cases;
    result.finding = &*finding;
  } else if (report.unreachable.contains(property)) {
    result = {property, Status::kNotChecked, 0, 0, report.unreachable.at(property), nullptr};
  } else if (const std::optional<std::string> why = ruled_out(property, report.setup.terms)) {
    result = {property, Status::kNotChecked, 0, 0, *why, nullptr};
  } else if (result.cases == 0 && !about.reported_by.empty()) {
    result.note = "needs replies that carry " + std::string(about.reported_by);
  } else if (!is_whole_run(report)) {
    result.status = result.cases > 0 ? Status::kPassed : Status::kNotChecked;
    if (result.cases == 0) result.note = "no case here reached its point";
  } else if (result.cases < about.least_cases || result.draws < about.least_draws) {
    result.note = about.least_draws > 0
                      ? "only " + std::to_string(result.draws) + " of the " +
                            std::to_string(about.least_draws) + " draws that it needs"
                      : "only " + std::to_string(result.cases) + " of the " +
                            std::to_string(about.least_cases) + " cases that it needs";
    result.starved = must_be_reached(property, report);
  } else {
    result.status = Status::kPassed;
  }
  return result;
}

std::string why_nothing(const SourceCounts& cases) {
  if (cases.sent > cases.unsupported)
    return ": the terms allow any answer to the cases that were sent";
  if (cases.sent > 0) return ": the subject said that every case is unsupported";
  return cases.skipped > 0 ? ": no case fits what the subject declares" : ": no case was sent";
}

Departures fewest_of(const DepartureSets& sets) {
  std::optional<std::size_t> best;
  for (std::size_t bits = 0; bits < sets.size(); ++bits) {
    if (sets[bits] && (!best || std::popcount(bits) < std::popcount(*best))) best = bits;
  }
  return Departures::from_bits(best.value_or(0));
}

// The numbers after --fds differ from run to run, and say nothing of the subject.
bool same_command(const std::vector<std::string>& a, const std::vector<std::string>& b) {
  return a == b || (!a.empty() && !b.empty() && a.front() == "--fds" && b.front() == "--fds");
}

std::string mismatch_between(const Setup& a, const Setup& b) {
  if (a.version != b.version) return "nucert versions";
  if (a.terms.subject != b.terms.subject) return "subjects";
  if (a.terms.level != b.terms.level) return "levels";
  if (a.terms != b.terms) return "--allow, --max-error or --tolerance";
  if (a.seed != b.seed) return "seeds";
  if (a.effort != b.effort) return "efforts";
  if (a.waived != b.waived || a.waived_mistakes != b.waived_mistakes || a.required != b.required)
    return "--waive or --require";
  return a == b ? "" : "corpora or --logits files";
}

// Unknown mistakes are told apart by the property that they break.
void add_mistake(std::vector<MistakeFinding>& mistakes, const MistakeFinding& more) {
  const auto same = std::ranges::find_if(mistakes, [&](const MistakeFinding& known) {
    return known.cause.id == more.cause.id && known.cause.value == more.cause.value &&
           (more.cause.id != Mistake::kUnknown || known.example.property == more.example.property);
  });
  if (same == mistakes.end()) return mistakes.push_back(more);
  const auto awkwardness = [](const MistakeFinding& one) {
    return std::pair(extremity(one.example.counterexample),
                     value_count(one.example.counterexample));
  };
  MistakeFinding both = awkwardness(more) < awkwardness(*same) ? more : *same;
  both.example.failing_cases = same->example.failing_cases + more.example.failing_cases;
  both.properties = same->properties | more.properties;
  both.waived = same->waived && more.waived;
  *same = std::move(both);
}

}  // namespace

std::string diagnosis_of(const Finding& finding, const Report& report) {
  std::string text;
  for (const MistakeFinding& mistake : report.mistakes) {
    if (mistake.example.counterexample == finding.counterexample) return sentence_of(mistake.cause);
    if (text.empty() && mistake.properties.has(finding.property)) text = sentence_of(mistake.cause);
  }
  return text.empty() ? "It was not diagnosed." : text;
}

Decision decide(const Report& report) {
  Decision decision{};
  decision.doubts = report.gaps;
  if (report.interrupted) decision.doubts.emplace_back("the run was interrupted");
  Properties starved;
  Properties unchecked;
  Properties passed;
  bool failed = false;
  for (const Property property : Properties::all().members()) {
    decision.properties.push_back(result_for(property, report));
    starved.add_if(property, decision.properties.back().starved);
    const Status status = decision.properties.back().status;
    failed = failed || status == Status::kFailed;
    unchecked.add_if(property, status == Status::kNotChecked);
    passed.add_if(property, status == Status::kPassed);
  }
  const bool is_shard = report.shard.count > 1;
  if (decision.doubts.empty() && is_whole_run(report)) {
    decision.stale_waivers = report.setup.waived & passed;
    decision.stale_mistakes = report.setup.waived_mistakes;
    for (const MistakeFinding& mistake : report.mistakes)
      decision.stale_mistakes = decision.stale_mistakes - Mistakes{mistake.cause.id};
  }
  if (decision.doubts.empty() && !failed) {
    decision.doubts = coverage_gaps(report);
    if (!starved.empty()) decision.doubts.push_back("too few cases reached " + names_text(starved));
  }
  if (const Properties missed = report.setup.required & unchecked; !missed.empty() && !is_shard) {
    decision.doubts.push_back("required but not checked: " + names_text(missed));
  }
  if (unchecked == Properties::all())
    decision.doubts.push_back("no property was checked" + why_nothing(report.counts.total()));
  const SourceCounts& user_rows =
      report.counts.sources[static_cast<std::size_t>(Source::kUserRows)];
  if (user_rows.skipped > 0 && user_rows.sent == 0 && !is_shard)
    decision.doubts.emplace_back("no row of --logits fits what the subject declares");

  decision.clean_shard = is_shard && !failed && decision.doubts.empty();
  if (is_shard)
    decision.doubts.push_back("this is shard " + std::to_string(report.shard.number) + " of " +
                              std::to_string(report.shard.count) +
                              "; nucert merge gives the verdict");
  if (failed) decision.would_certify = fewest_of(report.counts.explaining_departures);
  decision.verdict = failed && !report.interrupted ? Verdict::kRejected
                     : decision.doubts.empty()     ? Verdict::kCertified
                                                   : Verdict::kInconclusive;
  return decision;
}

Report merge(const std::vector<Report>& shards) {
  Report whole{.setup = shards.at(0).setup,
               .subject_arguments = shards.front().subject_arguments,
               .command = shards.front().command,
               .subject_setup = shards.front().subject_setup};
  const std::uint64_t count = shards.front().shard.count;
  std::set<std::uint64_t> seen;
  for (const Report& shard : shards) {
    if (!shard.subject_arguments.empty() && shard.subject_arguments.front() == "--url")
      throw std::invalid_argument("a run against a server has no shards to merge");
    std::string mismatch = shard.shard.count != count ? "numbers of shards"
                                                      : mismatch_between(whole.setup, shard.setup);
    if (mismatch.empty() && !same_command(whole.subject_arguments, shard.subject_arguments))
      mismatch = "commands or plugins for the subject";
    if (!mismatch.empty())
      throw std::invalid_argument("the reports are not of one run: they have different " +
                                  mismatch);
    if (!seen.insert(shard.shard.number).second)
      throw std::invalid_argument("shard " + std::to_string(shard.shard.number) +
                                  " is given twice");
    whole.counts.add(shard.counts);
    whole.distinct_rows = std::max(whole.distinct_rows, shard.distinct_rows);
    whole.interrupted = whole.interrupted || shard.interrupted;
    whole.seconds += shard.seconds;
    whole.gaps.insert(whole.gaps.end(), shard.gaps.begin(), shard.gaps.end());
    whole.examined += shard.examined;
    for (const MistakeFinding& mistake : shard.mistakes) add_mistake(whole.mistakes, mistake);
    for (const Finding& finding : shard.findings) {
      const auto same =
          std::find_if(whole.findings.begin(), whole.findings.end(),
                       [&](const Finding& known) { return known.property == finding.property; });
      if (same == whole.findings.end()) {
        whole.findings.push_back(finding);
        continue;
      }
      const std::uint64_t failing_cases = same->failing_cases + finding.failing_cases;
      if (std::pair(finding.excused, value_count(finding.counterexample)) <
          std::pair(same->excused, value_count(same->counterexample)))
        *same = finding;
      same->failing_cases = failing_cases;
    }
  }
  sort_by_importance(whole.mistakes);
  std::vector<Id> missing;
  for (std::uint64_t number = 1; number <= count && missing.size() < 1000; ++number) {
    if (!seen.contains(number)) missing.push_back(static_cast<Id>(number));
  }
  if (!missing.empty())
    whole.gaps.push_back("missing shards: " + list_text(missing) + " of " + std::to_string(count));
  return whole;
}

}  // namespace harness
}  // namespace nucert
