// The oracle: the contract's answer, from interval arithmetic at rising precision.
#pragma once

#include <memory>
#include <stdexcept>
#include <vector>

#include "reference/step.h"

namespace nucert::reference {

// A cumulative value is too near a rounding midpoint even for 4,000 bits.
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

  // The tokens that masks and top-k left, in rank order, and the rounded cumulative of each.
  const std::vector<Id>& ranking() const { return ranking_; }
  double rank_cumulative(std::size_t position);

  // The nucleus in the order of the scan, and the rounded cumulative of each, renormalised.
  const std::vector<Id>& scan() const { return scan_; }
  double scan_cumulative(std::size_t position);

 private:
  struct Sums;
  std::vector<Id> ranking_;
  std::vector<Id> scan_;
  std::unique_ptr<Sums> sums_;
};

}  // namespace nucert::reference
