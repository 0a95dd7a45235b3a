// One reading of a step (the contract's, or one with departures), and every answer that it could
// give if cumulative values were off by the tolerance.
#pragma once

#include <span>
#include <vector>

#include "harness/judge/ranked_row.h"
#include "harness/judge/tolerance.h"
#include "harness/model/subject.h"

namespace nucert::harness {

// With an error of a half either way, any cumulative probability could be any other.
inline constexpr Mass kUselessTolerance = 0.5;

struct Rules {
  double top_p = 1;
  Scan scan = Scan::kId;
  Departures departures;
  bool loose_boundaries = false;  // No case has zero tolerance.
  bool inclusive_draw = false;    // Never allowed; it is tried as an explanation of a failure.
  double least_tolerance = 0;
  double most_tolerance = 1;
  double slack = 0;  // This much of a shift may be the judge's coarseness, not an error.
};

// Whether an answer is allowed, and the shift of top_p or the draw that explains it. The shift is
// infinite when none does.
struct Fit {
  bool allowed = true;
  Mass shift = 0;
};

struct Interval {
  Mass low;
  Mass high;
};

// Nucleus sizes from least to most.
struct Sizes {
  std::size_t least;
  std::size_t most;
};

// Bounds on how often each place is drawn, and on how often the first i places together are.
struct Shares {
  std::vector<Interval> of_place;
  std::vector<Interval> of_prefix;
};

class Reading {
 public:
  struct Basis {
    const RankedRow* row;
    const Weighed* for_cut;
    const Weighed* for_draw;
    std::size_t survivors;  // Of every other cut.
    std::size_t measured;   // top_p is a share of this many places: those that earlier cuts left.
    const std::vector<Window>* near;  // For each place, those that may rank either side of it.
    bool operator==(const Basis&) const = default;
  };

  Reading(Basis basis, const Rules& rules, const RoundingModel& rounding);

  Fit fit_kept(std::span<const Id> ids) const;
  // To measure how far off a wrong token is takes a pass over the row. Without that it is infinite.
  Fit fit_draws(std::span<const double> draws, std::span<const Id> tokens, bool measured) const;
  // For tokens whose draws are unknown: each must be in an allowed nucleus.
  Fit fit_support(std::span<const Id> tokens) const;
  // Whether one nucleus size, allowed or not, accounts for all these draws.
  bool some_size_fits(std::span<const double> draws, std::span<const Id> tokens) const;
  Shares shares(Sizes sizes) const;

  const Basis& basis() const { return basis_; }
  const Rules& rules() const { return rules_; }
  Sizes sizes() const { return sizes_; }
  bool allows_size(std::size_t size) const { return size_shift(size) <= cut_tolerance_; }
  // One past the last place that an allowed nucleus may hold.
  std::size_t support_end() const { return window(sizes_.most).end; }
  // The least that a nucleus of this size may weigh at the draw.
  Mass least_mass(std::size_t size) const;
  // Whether rounding can change neither which tokens stay nor the order of a scan. What is left
  // open is then the subject's own choice, among exact ties or between departures.
  bool is_settled() const;
  Mass cut_tolerance() const { return cut_tolerance_; }
  Mass draw_tolerance() const { return draw_tolerance_; }
  // The same, but zero where nothing rounds.
  Mass draw_tolerance(std::size_t size, double draw) const;
  Mass cumulative(std::size_t size) const {
    return basis_.for_cut->sums[size] / basis_.for_cut->sums[basis_.measured];
  }

 private:
  Mass clamped(Mass tolerance) const;
  Mass size_shift(std::size_t size) const;
  Mass overshoot(std::size_t size) const;
  bool may_shuffle(Window places) const;
  Window window(std::size_t size) const;
  std::vector<Interval> draw_intervals(std::size_t place, Sizes sizes) const;
  Mass draw_shift(double draw, Interval interval, std::size_t place) const;

  Basis basis_;
  Rules rules_;
  std::span<const Window> near_;
  Mass cut_tolerance_ = 0;
  Mass draw_tolerance_ = 0;
  bool unrounded_cut_ = false;
  Sizes sizes_{};
};

}  // namespace nucert::harness
