// The part of a JSON report that says on what terms its subject was judged.
#pragma once

#include "certify/formats/protocol_json.h"

namespace nucert::harness {

inline constexpr int kReportFormat = 1;

inline void require_known_format(const Json& report) {
  const std::int64_t format = to_integer(required_key(report, "format"), "format");
  if (format != kReportFormat)
    throw InputError("this report has format " + std::to_string(format) +
                     ", which needs another version of nucert");
}

inline void write_terms(const Terms& terms, Json& report) {
  report["level"] = name_of(terms.level);
  report["subject"] = from_description(terms.subject);
  report["departures"] = from_enums(terms.departures());
  report["allow"] = from_enums(terms.allowed);
  report["max_error"] = terms.max_error ? Json(*terms.max_error) : Json();
  report["tolerance"] = terms.least_tolerance;
}

inline void write_setup(const SubjectSetup& setup, Json& report) {
  if (!setup.overlay.like.empty()) report["like"] = setup.overlay.like;
  if (!setup.overlay.declared.empty()) report["declare"] = setup.overlay.declared;
  if (setup.timeout) report["timeout"] = *setup.timeout;
  if (setup.startup_timeout) report["startup_timeout"] = *setup.startup_timeout;
}

inline SubjectSetup to_subject_setup(const Json& report) {
  SubjectSetup setup;
  if (const Json* value = optional_key(report, "like"))
    setup.overlay.like = to_text(*value, "like");
  if (const Json* value = optional_key(report, "declare"))
    setup.overlay.declared = to_text(*value, "declare");
  if (const Json* value = optional_key(report, "timeout"))
    setup.timeout = to_number(*value, "timeout");
  if (const Json* value = optional_key(report, "startup_timeout"))
    setup.startup_timeout = to_number(*value, "startup_timeout");
  return setup;
}

inline Terms to_terms(const Json& report) {
  Terms terms{to_description(required_key(report, "subject")),
              to_enum<Level>(required_key(report, "level"), "level"),
              to_enums<Departure>(required_key(report, "allow"), "allow")};
  if (const Json* limit = optional_key(report, "max_error"))
    terms.max_error = to_number(*limit, "max_error");
  terms.least_tolerance = to_number(required_key(report, "tolerance"), "tolerance");
  return terms;
}

}  // namespace nucert::harness
