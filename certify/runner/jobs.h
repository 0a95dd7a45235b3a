// Runs a shard of a plan on several processes. (RapidCheck is not thread-safe.)
#pragma once

#include <cstdint>
#include <functional>

#include "certify/run/report.h"
#include "certify/run/trials.h"

namespace nucert::harness {

struct JobsResult {
  Tally tally;
  std::uint64_t distinct_rows;    // A lower bound.
  std::vector<std::string> gaps;  // Jobs that broke.
};

// Called now and then with the number of trials begun.
using Progress = std::function<void(std::uint64_t)>;

// Those that this process may use.
unsigned core_count();

// With several jobs, each works on its own copy of the subject, restarted.
JobsResult run_jobs(const Plan& plan, Subject& subject, Shard shard, unsigned jobs,
                    TrialOptions options, const Progress& progress);

}  // namespace nucert::harness
