// Worst-case rounding in a subject's declared arithmetic. docs/tolerance.md has the derivation.
#pragma once

#include "harness/judge/ranked_row.h"

namespace nucert::harness {

// Places that may trade ranks.
struct Window {
  std::size_t first;
  std::size_t end;
};

class RoundingModel {
 public:
  RoundingModel(Dtype dtype, Dtype arithmetic);

  // How far a cumulative probability can be off, among the first `count` places divided by a mass
  // of at least `total`. At most 1.
  Mass cumulative_error(const RankedRow& row, const Weighed& weighed, std::size_t count,
                        Mass total) const;

  // Two tokens may rank either way if their logits differ by no more than the sum of their
  // errors, which this gives.
  Mass logit_error(const RankedRow& row, const Weighed& weighed, std::size_t place) const;

  Mass unit() const { return unit_; }
  Mass smallest_normal() const { return smallest_normal_; }

 private:
  Mass smallest_normal_;
  Mass unit_;
  Mass magnitude_roundings_;
};

// For each place, those that may rank either side of it if every logit errs by `granted` more than
// rounding explains. Places from `first_underflow` on all weigh nothing, and so rank in any order.
std::vector<Window> near_places(const RankedRow& row, const Weighed& weighed,
                                const RoundingModel& rounding, Mass granted,
                                std::size_t first_underflow);

// Whether the first `count` places are 1, 2 or 4 equal tokens, of the 2 or 4 in the row that weigh
// anything, and are zero logits or exact halves or quarters. No honest method rounds on those.
bool is_unrounded(const RankedRow& row, const Weighed& weighed, std::size_t count);
bool in_quarters(double value);

}  // namespace nucert::harness
