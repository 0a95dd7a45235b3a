// The contract's steps in plain floating point, as most engines write them. It is a second opinion
// on the oracle, and shows where ordinary rounding needs the fallback. Input must be valid.
#pragma once

#include <vector>

#include "reference/step.h"

namespace nucert::reference {

template <class Real>
class PlainStep {
 public:
  PlainStep(Row given, const Settings& settings);

  // The kept tokens, in increasing ID order.
  std::vector<Id> nucleus() const { return scan_order(scan_, Scan::kId); }
  Id sample(double draw) const;

  // Whether rounding left no cumulative value above this draw.
  bool falls_back(double draw) const { return cumulative_.back() <= draw; }

 private:
  std::vector<Id> scan_;
  std::vector<Real> cumulative_;
};

}  // namespace nucert::reference
