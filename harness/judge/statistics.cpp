#include "harness/judge/statistics.h"

#include <algorithm>
#include <cmath>

namespace nucert::harness {

CountTest::CountTest(std::size_t counts_in_trial)
    : log_odds_(
          std::log(2 * static_cast<double>(counts_in_trial) * kMostTrials / kFalseAlarmBudget)) {}

// Chernoff: a frequency at least this far to one side has probability at most
// exp(-draws * KL(frequency, p)). The bound holds at any count, with no normal approximation.
bool CountTest::rejects(std::uint64_t hits, std::uint64_t draws, Interval share) const {
  if (draws == 0) return false;
  const double seen = static_cast<double>(hits) / static_cast<double>(draws);
  const double nearest =
      std::min(std::max(seen, static_cast<double>(share.low)), static_cast<double>(share.high));
  if (seen == nearest) return false;
  const auto term = [](double a, double b) { return a == 0 ? 0 : a * std::log(a / b); };
  return static_cast<double>(draws) * (term(seen, nearest) + term(1 - seen, 1 - nearest)) >
         log_odds_;
}

// KL is at least 2 d^2 (Pinsker), and the frequency strays less than the second term from its
// biased mean 99 times in 100 (Hoeffding).
double CountTest::smallest_bias(std::uint64_t draws) const {
  const double twice = 2 * static_cast<double>(draws);
  return std::min(std::sqrt(log_odds_ / twice) + std::sqrt(std::log(100.0) / twice), 1.0);
}

// One draw moves the sum by at most 2 / draws, so it strays d from its mean with probability at
// most exp(-draws * d^2 / 2) (McDiarmid). That mean is at most 1 / draws too high.
double CountTest::error_of_sum_of_squares(std::uint64_t draws) const {
  const auto count = static_cast<double>(draws);
  return std::sqrt(2 * log_odds_ / count) + 1 / count;
}

}  // namespace nucert::harness
