// What a run has seen so far. It holds only the numbers of failing trials, and tallies of parts of
// a run add up to the tally of the whole.
#pragma once

#include <array>
#include <cstdint>
#include <map>

#include "properties/properties.h"

namespace nucert::harness {

enum class Source { kGenerated, kStored, kRealRows, kUserRows };
inline constexpr std::size_t kSourceCount = 4;

struct SourceCounts {
  std::uint64_t sent = 0;
  std::uint64_t failed = 0;
  std::uint64_t unsupported = 0;
  std::uint64_t skipped = 0;  // They did not fit what the subject declares.
  std::uint64_t excused = 0;  // They failed, but only in ways that are waived.
};

// For one cell of the coverage grid. Of its passed cases: the least tolerance, and the most error.
struct CellCounts {
  std::uint64_t passed = 0;
  std::uint64_t excused = 0;
  double tolerance = 0;
  double error = 0;

  void add(const CellCounts& other);
};

// A report names this many of the cases that the user asked for and that were not judged.
inline constexpr std::size_t kMostNamed = 20;

inline constexpr std::size_t kLengthClasses = 25;

struct Counts {
  static constexpr std::array<double, kLengthClasses> filled_with(double value) {
    std::array<double, kLengthClasses> values{};
    values.fill(value);
    return values;
  }

  std::array<std::uint64_t, kPropertyCount> cases{};
  std::array<std::uint64_t, kPropertyCount> draws{};
  std::array<SourceCounts, kSourceCount> sources{};
  // Element i is for trials whose longest row has up to 2^i tokens; negative if there was none.
  std::array<double, kLengthClasses> error_by_length = filled_with(-1);
  double smallest_bias = 1;
  double smallest_bias_on_long_rows = 1;
  // The sets of departures that would explain every failure that is not waived.
  DepartureSets explaining_departures = DepartureSets().set();

  bool has_coverage = true;  // Reports of version 0.1 have none of what follows.
  std::array<CellCounts, kCellCount> cells{};
  std::array<std::uint64_t, kLengthClasses> unsupported_by_length{};
  std::uint64_t longest_answered = 0;
  std::uint64_t longest_unsupported = 0;
  std::uint64_t largest_batch = 0;
  HalvedRows halved;
  std::uint64_t unjudged_count = 0;
  std::vector<std::string> unjudged;

  void add_unjudged(const std::string& name, std::string_view why);
  void add(Source source, const Trial& trial, const Assessment& assessment);
  void add(const Counts& other);
  SourceCounts total() const;
  double worst_error() const;
};

struct Occurrence {
  std::uint64_t index;    // In the plan.
  std::uint64_t values;   // The trial's size.
  std::uint64_t history;  // How many trials this process of the subject had answered before.
  std::uint64_t stride;   // How far apart in the plan those were.
  Failure failure;
  bool is_variant = false;  // It is that trial without its waived circumstances, or else enlarged.
};

// Enough to send a failing trial again.
struct FailedTrialAt {
  std::uint64_t index;
  std::uint64_t values;
  Source source;
  bool is_variant;
};

// The failures that have the same suspects.
struct FailureGroup {
  std::uint64_t count;
  Occurrence first;
  Occurrence smallest;
  std::vector<FailedTrialAt> trials;  // One for each failure.
};

struct Tally {
  Counts counts;
  std::map<std::uint64_t, FailureGroup> groups;  // By the bits of their suspects.
  bool cut_short = false;
  std::string lost;     // Why the subject could answer no more, if that is what cut it short.
  std::string trouble;  // What went wrong with the subject apart from any one case.

  void add(const FailureGroup& group);
  void add(const Tally& other);
};

}  // namespace nucert::harness
