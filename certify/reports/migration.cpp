#include "certify/reports/migration.h"

#include "certify/formats/report_terms.h"
#include "certify/reports/ledger_json.h"
#include "certify/reports/mistakes_json.h"
#include "certify/run/doubts.h"

namespace nucert::harness {
namespace {

// The first reports had no mistakes, and wrote a bit for each set of departures.
void add_mistakes(Json& report) {
  const std::string bits = text_at(report, "excusing");
  if (bits.size() > DepartureSets().size() || bits.find_first_not_of("01") != std::string::npos)
    throw InputError("excusing must hold only 0 and 1, for each set of departures");
  Json& sets = report["explaining_departures"] = Json::array();
  for (std::size_t set = 0; set < bits.size(); ++set) {
    if (bits[bits.size() - 1 - set] == '1') sets.push_back(from_enums(Departures::from_bits(set)));
  }
  report["mistakes"] = Json::array();
  report["failures_examined"] = 0U;
  if (!required_key(report, "sources").is_object()) throw InputError("sources must be an object");
  for (Json& source : report["sources"]) {
    if (source.is_object()) source.emplace("excused", 0U);
  }
}

// They did not record what was sent, and gave what was declared in its place.
Sent sent_as_declared(const Description& subject, std::uint64_t longest) {
  Sent sent{.listed_lengths = {subject.lengths.begin(), subject.lengths.end()},
            .dtypes = subject.dtypes};
  if (longest > 0)
    sent.lengths = {static_cast<double>(subject.least_vocab), static_cast<double>(longest)};
  if (subject.inputs.has(Input::kLogits)) sent.magnitudes = {0, subject.max_logit};
  for (const Link link : Chain())
    sent.settings.at(static_cast<std::size_t>(link)) = {subject.range(link).least,
                                                        subject.range(link).most};
  return sent;
}

// They had no demands, and counted no excused case for any property. So a run with a waived
// failure was held only to getting some answers right.
void add_ledger(Json& report, bool had_coverage) {
  Report old{.setup = {.terms = to_terms(report), .waivers = texts_at(report, "waive")}};
  if (const Json* effort = optional_key(report, "effort"))
    old.setup.effort = to_enum<Effort>(*effort, "effort");
  Properties known;
  std::uint64_t failures = 0;
  std::set<std::string> used;
  for (const Json& entry : to_list(required_key(report, "properties"), "properties")) {
    known.add(to_enum<Property>(required_key(entry, "id"), "a property's id"));
    if (text_at(entry, "status") == "failed") failures += count_at(entry, "failing_cases");
    if (text_at(entry, "status") == "waived") used.insert(text_at(entry, "id"));
  }
  if (!used.empty()) known = {Property::kReferenceAgreement};
  for (const Json& mistake : to_list(required_key(report, "mistakes"), "mistakes")) {
    if (flag_at(mistake, "waived")) used.insert(text_at(mistake, "id"));
  }
  const Demands demands = demands_of(old);
  report["demands"] = from_demands(
      {demands.properties & known, had_coverage ? demands.cells : std::set<std::size_t>()});
  report["failures"] = failures;
  report["used_waivers"] = used;
  const std::uint64_t longest = count_at(required_key(report, "coverage"), "longest_answered");
  report["coverage"]["everyday_nuclei"] = 0U;
  report["coverage"]["sent"] = from_sent(sent_as_declared(old.setup.terms.subject, longest));
}

}  // namespace

void migrate(Json& report) {
  if (report.contains("demands")) return;
  const bool had_coverage = report.contains("coverage");
  if (!report.contains("explaining_departures")) add_mistakes(report);
  if (!had_coverage) {
    Json blank;
    write_ledger({}, blank);
    report["coverage"] = blank["coverage"];
  }
  add_ledger(report, had_coverage);
}

}  // namespace nucert::harness
