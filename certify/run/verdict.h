// The verdict, and what a report says of each property. Every route decides here.
#pragma once

#include "certify/run/report.h"

namespace nucert::harness {

enum class Verdict { kCertified, kRejected, kInconclusive };
enum class Status { kPassed, kFailed, kWaived, kNotChecked };

struct PropertyResult {
  Property property;
  Status status;
  std::uint64_t cases;
  std::uint64_t draws;
  std::string note;  // Why it was not checked.
  const Finding* finding;
};

// Points into the report.
struct Decision {
  Verdict verdict;
  std::vector<std::string> doubts;  // What stands in the way of a certificate, other than failures.
  bool clean_shard = false;         // Inconclusive only because the other shards are elsewhere.
  std::vector<PropertyResult> properties;
  std::vector<std::string> stale_waivers;
  Departures would_certify;
};

Decision decide(const Report& report);

}  // namespace nucert::harness
