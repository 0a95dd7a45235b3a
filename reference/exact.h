// The oracle: the contract's answer, from interval arithmetic at rising precision.
#pragma once

#include <memory>
#include <stdexcept>
#include <vector>

#include "reference/step.h"

namespace nucert::reference {

// A value is too near a rounding midpoint even for 4,000 bits.
class Undecided : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// One step on a row, which must outlive it. Throws std::invalid_argument on refused input.
class ExactStep {
 public:
  ExactStep(Row row, const Settings& settings);
  ~ExactStep();
  ExactStep(const ExactStep&) = delete;
  ExactStep& operator=(const ExactStep&) = delete;

  // The kept tokens, in increasing ID order.
  std::vector<Id> nucleus() const;
  Id sample(double draw);
  // Of a token that sample() can give, at the settings' point (or else at the end of the chain).
  double log_probability(Id token) const;

  // The row after the edits.
  Row row() const { return row_; }
  // How many tokens are left after each link of the chain that is not an edit, by Link.
  std::size_t kept_after(Link link) const { return kept_after_.at(static_cast<std::size_t>(link)); }

  // The tokens that top-p works on, in rank order, and the rounded cumulative of each.
  const std::vector<Id>& ranking() const { return ranking_; }
  double rank_cumulative(std::size_t position);

  // The nucleus in the order of the scan, and the rounded cumulative of each, renormalised.
  const std::vector<Id>& scan() const { return scan_; }
  double scan_cumulative(std::size_t position);

  // Whether a value that was needed so far lay within 2^-2000 of a rounding midpoint. Only then
  // does the contract let a sampler give up.
  bool met_precision_limit() const;

 private:
  class Probabilities;
  class Cutter;
  Probabilities& at_temperature(double temperature);

  Row given_;
  Settings settings_;
  std::vector<double> edited_;
  Row row_;
  std::vector<Id> ranking_;
  std::vector<Id> scan_;
  std::array<std::size_t, kLinkCount> kept_after_{};
  std::vector<std::unique_ptr<Probabilities>> probabilities_;
};

}  // namespace nucert::reference
