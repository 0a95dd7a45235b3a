#include "certify/reports/mistakes_json.h"

#include "certify/reports/ledger_json.h"
#include "harness/explain/symptoms.h"
#include "harness/shrink/believable.h"

namespace nucert::harness {
namespace {

Cause::Value to_value(const Json* value) {
  if (value == nullptr) return {};
  if (value->is_string()) return to_text(*value, "value");
  if (!value->is_array()) return to_number(*value, "value");
  std::vector<std::string> names;
  for (const Json& name : *value) names.push_back(to_text(name, "value"));
  return names;
}

Json from_impact(const Impact& impact) {
  if (impact.rows == 0) return {};
  return {{"tried", impact.rows},
          {"showing", impact.showing},
          {"mean_moved", impact.mean_moved},
          {"most_moved", impact.most_moved}};
}

Impact to_impact(const Json& mistake) {
  const Json* rows = optional_key(mistake, "real_rows");
  if (rows == nullptr) return {.any_row = flag_at(mistake, "any_row")};
  return {count_at(*rows, "tried"), count_at(*rows, "showing"),
          to_number(required_key(*rows, "mean_moved"), "mean_moved"),
          to_number(required_key(*rows, "most_moved"), "most_moved")};
}

MistakeFinding to_mistake(const Json& object) {
  return {{text_at(object, "id"), text_at(object, "text"), to_value(optional_key(object, "value"))},
          to_finding(object, to_enum<Property>(required_key(object, "property"), "property"),
                     "failures"),
          to_enums<Property>(required_key(object, "properties"), "properties"),
          to_impact(object),
          flag_at(object, "waived"),
          object.contains("waive") ? texts_at(object, "waive") : std::vector<std::string>()};
}

}  // namespace

Json from_failure(const Failure& failure) {
  return {{"allowed", failure.allowed},
          {"got", failure.got},
          {"stderr", failure.error_output},
          {"symptom", name_of(failure.symptom)},
          {"suspects", from_enums(failure.suspects)},
          {"case_index", failure.case_index},
          {"across_cases", failure.across_cases},
          {"row_index", failure.row_index},
          {"answer_depth", failure.answer_depth}};
}

Failure to_failure(const Json& object) {
  return {.suspects = to_enums<Property>(required_key(object, "suspects"), "suspects"),
          .symptom = to_enum<Reply::Kind>(required_key(object, "symptom"), "symptom"),
          .case_index = count_at(object, "case_index"),
          .across_cases = flag_at(object, "across_cases"),
          .allowed = text_at(object, "allowed"),
          .got = text_at(object, "got"),
          .error_output = text_at(object, "stderr"),
          .row_index = count_at(object, "row_index"),
          .answer_depth = count_at(object, "answer_depth")};
}

Finding to_finding(const Json& object, Property property, const char* count_key) {
  Finding finding{
      property, count_at(object, count_key), {}, to_failure(required_key(object, "failure"))};
  for (const Json& request : to_list(required_key(object, "counterexample"), "counterexample"))
    finding.counterexample.push_back(to_case(request));
  if (finding.failure.case_index >= finding.counterexample.size())
    throw InputError("case_index is past the end of the counterexample");
  return finding;
}

Json from_mistake(const MistakeFinding& mistake) {
  const Cause& cause = mistake.cause;
  Json object = {{"id", cause.id}};
  if (const auto* number = std::get_if<double>(&cause.value)) {
    // A top-k is written as the whole number that it is.
    object["value"] = std::abs(*number) < 0x1p53 && *number == std::floor(*number)
                          ? Json(static_cast<std::int64_t>(*number))
                          : Json(*number);
  }
  if (const auto* word = std::get_if<std::string>(&cause.value)) object["value"] = *word;
  if (const auto* links = std::get_if<std::vector<std::string>>(&cause.value))
    object["value"] = *links;
  const std::string unusual = unusual_input(mistake.example.counterexample);
  object["text"] = cause.text;
  object["failures"] = mistake.example.failing_cases;
  object["waived"] = mistake.waived;
  object["waive"] = mistake.waivers;
  object["properties"] = from_enums(mistake.properties);
  object["real_rows"] = from_impact(mistake.impact);
  object["any_row"] = mistake.impact.any_row;
  object["unusual_input"] = unusual.empty() ? Json() : Json(unusual);
  object["property"] = name_of(mistake.example.property);
  object["counterexample"] = from_trial(mistake.example.counterexample);
  object["failure"] = from_failure(mistake.example.failure);
  return object;
}

void read_mistakes(const Json& object, Report& report) {
  for (const Json& mistake : to_list(required_key(object, "mistakes"), "mistakes"))
    report.mistakes.push_back(to_mistake(mistake));
  // Whatever a file leaves out, no failure that stands goes unshown.
  Properties shown;
  for (const MistakeFinding& mistake : report.mistakes) shown |= mistake.properties;
  for (const Finding& finding : report.findings) {
    if (finding.excused || shown.has(finding.property)) continue;
    report.mistakes.push_back({{kUnknownCause, "It " + diagnose::symptom_text(finding.failure) +
                                                   ". The report has no diagnosis."},
                               finding,
                               {finding.property},
                               {}});
  }
}

}  // namespace nucert::harness
