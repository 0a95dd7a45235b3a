// What one trial showed. assess() is the one check that serves GoogleTest, the command, the
// shrinker and the fuzzers.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "harness/judge/coverage.h"
#include "harness/judge/halved_rows.h"
#include "harness/judge/property_rules.h"

namespace nucert::harness {

// Why a failure does not count against the subject.
struct Excuse {
  enum class Kind {
    kNone,     // The failure stands.
    kBlanket,  // Its waiver would excuse any other fault there too, so the case shows nothing.
    kLaw,      // The law that failed is waived.
    kMistake,  // The whole reply is right for a sampler that makes the waived mistakes.
  };
  Kind kind = Kind::kNone;
  std::vector<std::string> waivers;
};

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
  // its ranking the answer went. In a scenario: the request, and which of its tokens.
  std::size_t row_index = 0;
  std::optional<std::size_t> token_index;
  std::size_t answer_depth = 0;
  std::optional<Cell> cell;
  Check check = Check::kStep;
  Excuse excuse;
};

// One failure, with what was sent and what came back.
struct Seen {
  const Trial& trial;
  std::span<const Reply> replies;
  const Failure& failure;

  const Case& request() const { return trial[failure.case_index]; }
  const Reply& reply() const { return replies[failure.case_index]; }
  // The request, or the row of the batch, that failed.
  const Case& member() const {
    return request().members()[request().op == Op::kBatch ? failure.row_index : 0];
  }
};

using Excuser = std::function<Excuse(const Seen&)>;

struct Assessment {
  Properties reached;  // The properties that this trial tested, with no failure that stands.
  std::array<std::uint64_t, kPropertyCount> draws{};  // Behind each statistical property.
  std::vector<Failure> failures;                      // Those that stand.
  std::vector<Failure> excused;
  double worst_error = 0;
  // The least absolute bias in a token's probability that a frequency test here would have seen.
  double smallest_bias = 1;
  double smallest_bias_on_long_rows = 1;
  std::vector<CellPassed> cells;
  bool everyday_nucleus = false;  // It held a nucleus of several tokens to an everyday top_p.
  HalvedRows halved;
  std::size_t unsupported = 0;
  std::size_t too_loose = 0;  // Requests to which the terms allow so much that they show nothing.
};

// Runs every check that applies. A failure that is excused stops none of them. One that stands
// rejects the subject, and spares only the checks that would restate it: those on the rest of its
// request, and those across requests. There may be fewer replies than cases, if the subject died.
Assessment assess(const Trial& trial, std::span<const Reply> replies, const Terms& terms,
                  const PropertyTable& properties, const Excuser& excuser = {});

}  // namespace nucert::harness
