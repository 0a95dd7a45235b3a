// The result of a run, and the verdict that follows from it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "certify/run/families.h"
#include "certify/run/findings.h"
#include "harness/model/overlay.h"

namespace nucert::harness {

struct Shard {
  std::uint64_t number = 1;  // From 1.
  std::uint64_t count = 1;
  bool operator==(const Shard&) const = default;
};

// What must be the same in every shard of a run.
struct Setup {
  Terms terms;
  std::optional<Effort> effort;  // Empty in a replay.
  std::uint64_t seed = 0;
  Properties waived;
  Properties required;
  std::uint64_t planned = 0;
  std::string material;  // A digest of the stored cases and rows.
  std::string version;
  Mistakes waived_mistakes;
  bool operator==(const Setup&) const = default;
};

// Only facts. The verdict and each property's status are derived by decide().
struct Report {
  Setup setup;
  Shard shard;
  std::vector<std::string> subject_arguments;  // The flags that named the subject.
  std::vector<std::string> command;            // The words of the command that ran it.
  Counts counts;
  std::vector<Finding> findings;
  std::uint64_t distinct_rows = 0;  // A lower bound.
  bool interrupted = false;
  std::vector<std::string> gaps;  // Why some planned trials were not run.
  double seconds = 0;
  SubjectSetup subject_setup;
  std::vector<MistakeFinding> mistakes;  // The one that matters most comes first.
  std::uint64_t examined = 0;            // Failures that were run again for a diagnosis.
  // For a server: the properties that it cannot show, each with why, and more to say of the scope.
  std::map<Property, std::string> unreachable;
  std::vector<std::string> scope;
};

// What is known of the cause of a finding, in a sentence or two.
std::string diagnosis_of(const Finding& finding, const Report& report);

enum class Status { kPassed, kFailed, kWaived, kNotChecked };
enum class Verdict { kCertified, kRejected, kInconclusive };

struct PropertyResult {
  Property property;
  Status status;
  std::uint64_t cases;
  std::uint64_t draws;
  std::string note;  // Why it was not checked.
  const Finding* finding;
  bool starved = false;  // It applies, but too few cases reached it.
};

// Points into the report.
struct Decision {
  Verdict verdict;
  std::vector<PropertyResult> properties;
  std::vector<std::string> doubts;  // What stands in the way of a certificate, other than failures.
  Properties stale_waivers;
  Mistakes stale_mistakes;
  Departures would_certify;
  bool clean_shard = false;  // Inconclusive only because the other shards are elsewhere.
};

Decision decide(const Report& report);

// Throws std::invalid_argument unless the reports are distinct shards of one run.
Report merge(const std::vector<Report>& shards);

}  // namespace nucert::harness
