// What one trial showed. assess() is the one check that serves GoogleTest, the command, the
// shrinker and the fuzzers.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "harness/judge/coverage.h"
#include "harness/judge/halved_rows.h"
#include "harness/judge/property_rules.h"

namespace nucert::harness {

struct Failure {
  // Every property that could explain it. The whole run decides which one is charged.
  Properties suspects;
  Reply::Kind symptom = Reply::Kind::kAnswer;
  std::size_t case_index = 0;
  bool across_cases = false;  // It lies in how several cases relate.
  std::string allowed;
  std::string got;
  std::string error_output;
  // For a wrong answer on one row: that row (of the batch or the loop), and how many places down
  // its ranking the answer went.
  std::size_t row_index = 0;
  std::size_t answer_depth = 0;
  std::optional<Cell> cell;
};

struct Assessment {
  Properties reached;  // The properties that this trial tested and passed.
  std::array<std::uint64_t, kPropertyCount> draws{};  // Behind each statistical property.
  std::vector<Failure> failures;
  double worst_error = 0;
  // The least absolute bias in a token's probability that a frequency test here would have seen.
  double smallest_bias = 1;
  double smallest_bias_on_long_rows = 1;
  std::vector<CellPassed> cells;
  HalvedRows halved;
  std::size_t unsupported = 0;
  std::size_t too_loose = 0;  // Requests to which the terms allow so much that they show nothing.
};

// There may be fewer replies than cases, if the subject died.
Assessment assess(const Trial& trial, std::span<const Reply> replies, const Terms& terms,
                  const PropertyTable& properties);

}  // namespace nucert::harness
