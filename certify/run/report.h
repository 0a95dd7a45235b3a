// The result of a run. It holds only facts, and verdict.h derives the verdict from them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "certify/run/finding.h"
#include "certify/run/ledger.h"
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
  std::vector<std::string> waivers;  // From checked_waiver(), in order.
  Properties required;
  std::uint64_t planned = 0;
  std::string material;  // A digest of the stored cases and rows.
  std::string version;
  bool operator==(const Setup&) const = default;
};

// What the whole run must reach to be certified. It is fixed before the first case is sent, and is
// kept with the report, so that a later version holds an old run to what that run set out to do.
struct Demands {
  Properties properties;
  std::set<std::size_t> cells;
  bool links = false;  // Some link must be tested, and top-p on everyday values if it is a link.
};

struct Report {
  Setup setup;
  Shard shard;
  Demands demands;
  Ledger ledger;
  bool interrupted = false;
  std::vector<std::string> gaps;  // Why some planned trials were not run.

  // The rest explains the verdict, and has no part in it.
  std::vector<Finding> findings;
  std::vector<MistakeFinding> mistakes;        // The one that matters most comes first.
  std::uint64_t examined = 0;                  // Failing cases that were sent again, to diagnose.
  std::vector<std::string> subject_arguments;  // The flags that named the subject.
  std::vector<std::string> command;            // The words of the command that ran it.
  SubjectSetup subject_setup;
  std::uint64_t distinct_rows = 0;  // A lower bound.
  double seconds = 0;
  // For a server: the properties that it cannot show, each with why, what it was taken for, and
  // more to say of the scope.
  std::map<Property, std::string> unreachable;
  std::string server;
  std::vector<std::string> scope;
  std::string curing_limits;  // Keys of a description, in JSON, that would leave out every failure.
  // If the subject is a Python function: the arguments of nucert.replay, but for the cases.
  std::string python_arguments;

  // A replay or a shard has only some of a run's cases.
  bool is_whole_run() const { return setup.effort && shard.count == 1; }
  // A fuzzer plans nothing, and so has no effort, but its cases are not stored ones.
  bool is_campaign() const { return !setup.effort && ledger.from(Source::kGenerated).sent > 0; }

  // Takes in what another part of the same run has shown.
  void add(const Report& part);
};

// Throws std::invalid_argument unless the reports are distinct shards of one run.
Report merge(const std::vector<Report>& shards);

}  // namespace nucert::harness
