// One test underlies every statistical check: is a count too far from what its probability allows?
#pragma once

#include <cstddef>
#include <cstdint>

#include "harness/judge/reading.h"

namespace nucert::harness {

// A run accuses an honest sampler with probability at most kFalseAlarmBudget: it has at most
// kMostTrials trials, and each trial divides its equal part among its counts.
inline constexpr double kFalseAlarmBudget = 1e-9;
inline constexpr std::uint64_t kMostTrials = 10'000'000;

// A trial has two kinds of statistical test, on its streams and on equal requests. Each gets half.
inline constexpr std::size_t kSharesOfBudget = 2;

// Shares a trial's part of the budget among a known number of counts.
class CountTest {
 public:
  explicit CountTest(std::size_t counts_in_trial);

  // Whether `hits` in `draws` independent events is incredible for every probability in `share`.
  bool rejects(std::uint64_t hits, std::uint64_t draws, Interval share) const;

  // The least error in a probability that this many draws expose with 99% certainty.
  double smallest_bias(std::uint64_t draws) const;

  // How far the sum of the squared frequencies may be from that of the squared probabilities. No
  // one frequency is further than this from its probability either.
  double error_of_sum_of_squares(std::uint64_t draws) const;

 private:
  double log_odds_;
};

}  // namespace nucert::harness
