// The statistical checks, on runs of tokens that should be independent draws from one nucleus.
#pragma once

#include <span>
#include <vector>

#include "harness/judge/statistics.h"
#include "harness/judge/trial_record.h"

namespace nucert::harness {

// Shorter streams cannot fail a test, except by a token that is next to impossible.
inline constexpr std::size_t kLeastDraws = 16;

// Whether the request asks for independent tokens from a single row.
bool draws_from_one_distribution(const Case& request);
// And for enough of them to be counted.
bool asks_for_stream(const Case& request);

bool is_constant(std::span<const Id> tokens);

// The test that a trial of one such request gets.
CountTest test_for_one_stream(std::size_t row_length);

// Every token of these answers is in an allowed nucleus, or is excused.
// The chance of a false alarm is divided among so many `shares`, of which this takes one.
void check_streams(std::span<const Exchange> answered, TrialRecord& record, std::size_t shares = 1);

}  // namespace nucert::harness
