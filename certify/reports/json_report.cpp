#include "certify/reports/json_report.h"

#include "certify/formats/report_terms.h"
#include "certify/reports/ledger_json.h"
#include "certify/reports/migration.h"
#include "certify/reports/mistakes_json.h"
#include "certify/reports/scope.h"

namespace nucert::harness {
namespace {

Json from_result(const PropertyResult& result, const Report& report) {
  Json object = {{"id", name_of(result.property)},
                 {"status", name_of(result.status)},
                 {"cases", result.cases}};
  if (info(result.property).least_draws > 0) object["draws"] = result.draws;
  if (const Evidence excused = report.ledger.of(result.property).excused; excused.cases > 0)
    object["excused"] = {{"cases", excused.cases}, {"draws", excused.draws}};
  if (!result.note.empty()) object["note"] = result.note;
  object["counterexample"] = nullptr;
  if (result.finding == nullptr) return object;
  object["counterexample"] = from_trial(result.finding->counterexample);
  object["failing_cases"] = result.finding->failing_cases;
  object["likely_mistake"] = diagnosis_of(*result.finding, report.mistakes);
  object["failure"] = from_failure(result.finding->failure);
  return object;
}

void read_result(const Json& object, Report& report) {
  const auto property = to_enum<Property>(required_key(object, "id"), "a property's id");
  PropertyCounts& counts = report.ledger.of(property);
  counts.passed.cases = count_at(object, "cases");
  if (optional_key(object, "draws") != nullptr) counts.passed.draws = count_at(object, "draws");
  if (const Json* excused = optional_key(object, "excused"))
    counts.excused = {count_at(*excused, "cases"), count_at(*excused, "draws")};
  const auto status = to_enum<Status>(required_key(object, "status"), "status");
  if (status != Status::kFailed && status != Status::kWaived) return;
  Finding finding = to_finding(object, property, "failing_cases");
  finding.excused = status == Status::kWaived;
  counts.passed.cases -= std::min(finding.failing_cases, counts.passed.cases);
  // A property that a file calls failed rejects the subject, whatever else the file says.
  if (!finding.excused) report.ledger.failures = std::max<std::uint64_t>(report.ledger.failures, 1);
  report.findings.push_back(std::move(finding));
}

Report to_report(Json object) {
  if (optional_key(object, "verdict") == nullptr) throw InputError("this is not a nucert report");
  require_known_format(object);
  migrate(object);
  Report report{
      .setup = {.terms = to_terms(object),
                .seed = count_at(object, "seed"),
                .waivers = texts_at(object, "waive"),

                .required = to_enums<Property>(required_key(object, "require"), "require"),
                .planned = count_at(object, "planned"),
                .material = text_at(object, "material"),
                .version = text_at(object, "version")},
      .shard = {count_at(required_key(object, "shard"), "number"),
                count_at(required_key(object, "shard"), "count")},
      .demands = to_demands(required_key(object, "demands")),
      .ledger = to_ledger(object),
      .interrupted = flag_at(object, "interrupted"),
      .gaps = texts_at(object, "gaps"),
      .examined = count_at(object, "failures_examined"),
      .subject_arguments = texts_at(object, "subject_arguments"),
      .command = texts_at(object, "command"),
      .subject_setup = to_subject_setup(object),
      .distinct_rows = count_at(object, "distinct_rows"),
      .seconds = to_number(required_key(object, "seconds"), "seconds")};
  if (report.shard.number < 1 || report.shard.number > report.shard.count)
    throw InputError("the shard's number is not from 1 to its count");

  if (const Json* effort = optional_key(object, "effort"))
    report.setup.effort = to_enum<Effort>(*effort, "effort");
  for (const Json& result : to_list(required_key(object, "properties"), "properties"))
    read_result(result, report);
  read_mistakes(object, report);
  return report;
}

}  // namespace

std::string write_json_report(const Report& report) {
  const Decision decision = decide(report);
  const Setup& setup = report.setup;
  Json object = {{"format", kReportFormat},
                 {"verdict", name_of(decision.verdict)},
                 {"doubts", decision.doubts},
                 {"scope", scope_of(report, decision)}};
  write_terms(setup.terms, object);
  write_setup(report.subject_setup, object);
  object["seed"] = setup.seed;
  object["effort"] = setup.effort ? Json(name_of(*setup.effort)) : Json();
  object["waive"] = setup.waivers;
  object["stale_waivers"] = decision.stale_waivers;
  object["require"] = from_enums(setup.required);
  object["would_certify_with"] = from_enums(decision.would_certify);
  if (!report.curing_limits.empty())
    object["would_certify_within"] = parse_json(report.curing_limits);
  object["demands"] = from_demands(report.demands);
  write_ledger(report.ledger, object);
  object["distinct_rows"] = report.distinct_rows;
  object["seconds"] = report.seconds;
  object["version"] = setup.version;
  object["command"] = report.command;
  object["subject_arguments"] = report.subject_arguments;
  object["shard"] = {{"number", report.shard.number}, {"count", report.shard.count}};
  object["planned"] = setup.planned;
  object["material"] = setup.material;
  object["interrupted"] = report.interrupted;
  object["gaps"] = report.gaps;
  object["failures_examined"] = report.examined;

  // One mistake or property a line: indenting would give each logit of a counterexample a line of
  // its own.
  std::string text = "{\n";
  for (const auto& [key, value] : object.items())
    text += " " + json_text(key) + ": " + json_text(value) + ",\n";
  text += " \"mistakes\": [";
  for (const MistakeFinding& mistake : report.mistakes)
    text += (text.back() == '[' ? "\n  " : ",\n  ") + json_text(from_mistake(mistake));
  text += "\n ],\n \"properties\": [";
  for (const PropertyResult& result : decision.properties)
    text += (text.back() == '[' ? "\n  " : ",\n  ") + json_text(from_result(result, report));
  return text + "\n ]\n}\n";
}

Report read_json_report(const FileBytes& file) {
  std::optional<Report> report;
  for_each_json(decode_text(file), file.name, [&](const Json& object) {
    if (report) throw InputError("more follows the report");
    report = to_report(object);
  });
  if (!report) throw InputError(file.name + " is empty");
  return *report;
}

}  // namespace nucert::harness
