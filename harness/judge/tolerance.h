// Worst-case rounding in a subject's declared arithmetic. docs/tolerance.md has the derivation.
#pragma once

#include "harness/judge/ranked_row.h"

namespace nucert::harness {

class RoundingModel {
 public:
  RoundingModel(Dtype dtype, Dtype arithmetic);

  // How far a cumulative probability can be off, among the first `count` places divided by a mass
  // of at least `total`. At most 1.
  Mass cumulative_error(const RankedRow& row, const Weighed& weighed, std::size_t count,
                        Mass total) const;

  // Two tokens may rank either way if their logits differ by no more than the sum of their
  // logit_errors.
  Mass logit_error(const RankedRow& row, const Weighed& weighed, std::size_t place) const;

 private:
  Mass unit_;
  Mass magnitude_roundings_;
};

// Whether the first `count` places are 1, 2 or 4 equal tokens, of the 2 or 4 in the row that weigh
// anything, and are zero logits or exact halves or quarters. No honest method rounds on those.
bool is_unrounded(const RankedRow& row, const Weighed& weighed, std::size_t count);
bool in_quarters(double value);

}  // namespace nucert::harness
