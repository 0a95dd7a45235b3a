// Judges what a subject did with one valid row, at any level and under any departures.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "harness/judge/chain_readings.h"
#include "reference/exact.h"

namespace nucert::harness {

struct Observation {
  enum class Kind {
    kKept,     // The kept set.
    kDraws,    // The token for each draw.
    kSupport,  // Tokens whose draws are unknown, or are the subject's own business.
  };
  Kind kind;
  std::span<const Id> tokens;
  std::span<const double> draws;
  // For kSupport: how many independent tokens from this row the tests of frequency will see.
  std::size_t random_tokens = 0;
};

// The row and the terms must outlive this.
class StepJudge {
 public:
  StepJudge(reference::Row values, const Settings& settings, Dtype dtype, const Terms& terms);
  StepJudge(const StepJudge&) = delete;
  StepJudge& operator=(const StepJudge&) = delete;

  // Judges at the level of the terms.
  Fit fit(const Observation& seen);
  // The same, where it does not matter how far off a wrong answer is.
  bool allows(const Observation& seen);
  // Judges within rounding, under other rules.
  Fit fit_under(const Rules& rules, const Observation& seen) const;
  // What would have been right, for a finding.
  std::string allowed_text(const Observation& seen);

  // These IDs in order, without the masked and underflowing ones, which may be listed or not.
  std::vector<Id> heavy(std::span<const Id> ids) const;

  // The same row with another top_p.
  void set_top_p(double top_p);

  const Terms& terms() const { return terms_; }
  const Settings& settings() const { return settings_; }
  const Rules& rules() const { return rules_; }
  reference::Row given() const { return given_; }
  // After the edits.
  const RankedRow& row() const { return chain_.row(); }
  Dtype dtype() const { return dtype_; }
  const RoundingModel& rounding() const { return chain_.rounding(); }
  Dtype arithmetic() const { return arithmetic_; }
  // The contract's reading comes first.
  const std::vector<Reading>& readings() const { return readings_; }
  reference::ExactStep& exact();

 private:
  bool fits_exactly(const Observation& seen);
  bool departure_applies();

  const Terms& terms_;
  reference::Row given_;
  Settings settings_;
  Dtype dtype_;
  Dtype arithmetic_;
  Rules rules_;
  ChainReadings chain_;
  std::vector<Reading> readings_;
  std::unique_ptr<reference::ExactStep> exact_;
};

// Whether the oracle gives this observation.
bool matches(reference::ExactStep& exact, const RankedRow& row, const Observation& seen);

}  // namespace nucert::harness
