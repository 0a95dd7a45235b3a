#include "certify/reports/json_report.h"

#include "certify/formats/report_terms.h"
#include "certify/reports/counts_json.h"
#include "certify/reports/mistakes_json.h"
#include "certify/reports/scope.h"
#include "certify/run/waivers.h"

namespace nucert::harness {
namespace {

Json from_result(const PropertyResult& result, const Report& report) {
  Json object = {{"id", name_of(result.property)},
                 {"status", name_of(result.status)},
                 {"cases", result.cases}};
  if (info(result.property).least_draws > 0) object["draws"] = result.draws;
  if (!result.note.empty()) object["note"] = result.note;
  object["counterexample"] = nullptr;
  if (result.finding == nullptr) return object;
  object["counterexample"] = from_trial(result.finding->counterexample);
  object["failing_cases"] = result.finding->failing_cases;
  object["likely_mistake"] = diagnosis_of(*result.finding, report);
  object["failure"] = from_failure(result.finding->failure);
  return object;
}

void read_result(const Json& object, Report& report) {
  const auto property = to_enum<Property>(required_key(object, "id"), "a property's id");
  const auto index = static_cast<std::size_t>(property);
  report.counts.cases.at(index) = count_at(object, "cases");
  if (optional_key(object, "draws") != nullptr)
    report.counts.draws.at(index) = count_at(object, "draws");
  const auto status = to_enum<Status>(required_key(object, "status"), "status");
  if (status != Status::kFailed && status != Status::kWaived) return;
  Finding finding = to_finding(object, property, "failing_cases");
  finding.excused = status == Status::kWaived && !report.setup.waived.has(property);
  report.counts.cases.at(index) -= std::min(finding.failing_cases, report.counts.cases.at(index));
  report.findings.push_back(std::move(finding));
}

Report to_report(const Json& object) {
  if (optional_key(object, "verdict") == nullptr) throw InputError("this is not a nucert report");
  require_known_format(object);
  Report report{
      .setup = {.terms = to_terms(object),
                .seed = count_at(object, "seed"),

                .required = to_enums<Property>(required_key(object, "require"), "require"),
                .planned = count_at(object, "planned"),
                .material = text_at(object, "material"),
                .version = text_at(object, "version")},
      .shard = {count_at(required_key(object, "shard"), "number"),
                count_at(required_key(object, "shard"), "count")},
      .counts = to_counts(object),
      .distinct_rows = count_at(object, "distinct_rows"),
      .interrupted = flag_at(object, "interrupted"),
      .seconds = to_number(required_key(object, "seconds"), "seconds"),
      .subject_setup = to_subject_setup(object)};
  if (report.shard.number < 1 || report.shard.number > report.shard.count)
    throw InputError("the shard's number is not from 1 to its count");
  for (const Json& id : to_list(required_key(object, "waive"), "waive"))
    add_waiver("waive", to_text(id, "waive"), report.setup.waived, report.setup.waived_mistakes);
  if (const Json* effort = optional_key(object, "effort"))
    report.setup.effort = to_enum<Effort>(*effort, "effort");
  for (const auto& [key, texts] : {std::pair{"gaps", &report.gaps},
                                   {"command", &report.command},
                                   {"subject_arguments", &report.subject_arguments}}) {
    for (const Json& text : to_list(required_key(object, key), key))
      texts->push_back(to_text(text, key));
  }
  for (const Json& result : to_list(required_key(object, "properties"), "properties"))
    read_result(result, report);
  read_mistakes(object, report);
  return report;
}

Json from_occurrence(const Occurrence& occurrence) {
  return {{"index", occurrence.index},
          {"values", occurrence.values},
          {"history", occurrence.history},
          {"stride", occurrence.stride},
          {"failure", from_failure(occurrence.failure)},
          {"is_variant", occurrence.is_variant}};
}

Occurrence to_occurrence(const Json& object) {
  return {count_at(object, "index"),
          count_at(object, "values"),
          count_at(object, "history"),
          count_at(object, "stride"),
          to_failure(required_key(object, "failure")),
          flag_at(object, "is_variant")};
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
  object["waive"] = from_waivers(setup.waived, setup.waived_mistakes);
  object["stale_waivers"] = from_waivers(decision.stale_waivers, decision.stale_mistakes);
  object["require"] = from_enums(setup.required);
  object["would_certify_with"] = from_enums(decision.would_certify);
  write_counts(report.counts, object);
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

std::string write_tally(const Tally& tally) {
  Json object = {{"cases", tally.counts.cases},  {"draws", tally.counts.draws},
                 {"cut_short", tally.cut_short}, {"lost", tally.lost},
                 {"trouble", tally.trouble},     {"groups", Json::array()}};
  write_counts(tally.counts, object);
  for (const auto& [suspects, group] : tally.groups) {
    Json trials = Json::array();
    for (const FailedTrialAt& trial : group.trials)
      trials.push_back({trial.index, trial.values, trial.source, trial.is_variant});
    object["groups"].push_back({{"count", group.count},
                                {"trials", trials},
                                {"first", from_occurrence(group.first)},
                                {"smallest", from_occurrence(group.smallest)}});
  }
  return json_text(object);
}

Tally read_tally(std::string_view text) {
  const Json object = parse_json(text);
  Tally tally{.counts = to_counts(object),
              .cut_short = flag_at(object, "cut_short"),
              .lost = text_at(object, "lost"),
              .trouble = text_at(object, "trouble")};
  object.at("cases").get_to(tally.counts.cases);
  object.at("draws").get_to(tally.counts.draws);
  for (const Json& group : object.at("groups")) {
    FailureGroup failures{count_at(group, "count"), to_occurrence(group.at("first")),
                          to_occurrence(group.at("smallest"))};
    for (const Json& trial : group.at("trials"))
      failures.trials.push_back({trial.at(0), trial.at(1), trial.at(2), trial.at(3)});
    tally.add(failures);
  }
  return tally;
}

}  // namespace nucert::harness
