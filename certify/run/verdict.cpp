#include "certify/run/verdict.h"

#include <algorithm>
#include <array>
#include <bit>

#include "certify/run/doubts.h"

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

// The ledger decides this, and the findings play no part in it.
Verdict verdict_of(const Report& report, const std::vector<std::string>& doubts) {
  if (report.interrupted) return Verdict::kInconclusive;
  if (report.ledger.failures > 0) return Verdict::kRejected;
  return doubts.empty() ? Verdict::kCertified : Verdict::kInconclusive;
}

PropertyResult result_for(Property property, const Report& report) {
  const Evidence passed = report.ledger.of(property).passed;
  const auto finding = std::ranges::find(report.findings, property, &Finding::property);
  if (finding != report.findings.end()) {
    return {property,
            finding->excused ? Status::kWaived : Status::kFailed,
            passed.cases + finding->failing_cases,
            passed.draws,
            "",
            &*finding};
  }
  if (const std::optional<std::string> why = why_inapplicable(property, report))
    return {property, Status::kNotChecked, 0, 0, *why, nullptr};
  const std::optional<std::string> why = why_unproven(property, report);
  return {property,         why ? Status::kNotChecked : Status::kPassed,
          passed.cases,     passed.draws,
          why.value_or(""), nullptr};
}

// A property that was not checked may yet need its waiver.
std::vector<std::string> stale_waivers(const Report& report) {
  if (!report.is_whole_run() || report.interrupted || !report.gaps.empty()) return {};
  std::vector<std::string> stale = report.setup.waivers;
  std::erase_if(stale, [&](const std::string& waiver) {
    const std::optional<Property> property = named<Property>(waiver);
    return report.ledger.used_waivers.contains(waiver) ||
           (property && result_for(*property, report).status != Status::kPassed);
  });
  return stale;
}

Departures fewest_of(const DepartureSets& sets) {
  std::optional<std::size_t> best;
  for (std::size_t bits = 0; bits < sets.size(); ++bits) {
    if (sets[bits] && (!best || std::popcount(bits) < std::popcount(*best))) best = bits;
  }
  return Departures::from_bits(best.value_or(0));
}

}  // namespace

Decision decide(const Report& report) {
  Decision decision{.doubts = doubts_about(report)};
  if (report.shard.count > 1) {
    decision.clean_shard = verdict_of(report, decision.doubts) == Verdict::kCertified;
    decision.doubts.push_back("this is shard " + std::to_string(report.shard.number) + " of " +
                              std::to_string(report.shard.count) +
                              "; nucert merge gives the verdict");
  }
  decision.verdict = verdict_of(report, decision.doubts);

  for (const Property property : Properties::all().members())
    decision.properties.push_back(result_for(property, report));
  decision.stale_waivers = stale_waivers(report);
  if (report.ledger.failures > 0)
    decision.would_certify = fewest_of(report.ledger.explaining_departures);
  return decision;
}

}  // namespace harness
}  // namespace nucert
