// A run's ledger, and where its failures are to be found. It holds only the numbers of the failing
// trials, and tallies of parts of a run add up to the tally of the whole.
#pragma once

#include <map>

#include "certify/run/ledger.h"

namespace nucert::harness {

// Enough to make a trial again.
struct TrialAt {
  std::uint64_t index;    // In the plan.
  bool enlarged = false;  // For a second look.
  bool control = false;   // Without the circumstances that are waived.
  std::uint64_t values = 0;
  bool unwatched = false;  // Its draw could not be watched, so its tokens were counted.

  auto operator<=>(const TrialAt&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct Occurrence {
  TrialAt trial;
  std::uint64_t history;  // How many trials this process of the subject had answered before.
  std::uint64_t stride;   // How far apart in the plan those were.
  Failure failure;
};

// The failures that have the same suspects.
struct FailureGroup {
  Occurrence first;
  Occurrence smallest;
  std::vector<TrialAt> trials;  // One for each failure.
};
// By the bits of their suspects.
using FailureGroups = std::map<std::uint64_t, FailureGroup>;

void add_group(FailureGroups& groups, const FailureGroup& group);

struct Tally {
  Ledger ledger;
  FailureGroups standing;
  std::map<std::string, FailureGroups> excused;  // By their waiver.
  bool cut_short = false;
  std::string lost;     // Why the subject could answer no more, if that is what cut it short.
  std::string trouble;  // What went wrong with the subject apart from any one case.

  void add(const Occurrence& occurrence);
  void add(const Tally& other);
};

}  // namespace nucert::harness
