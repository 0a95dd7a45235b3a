// Counts big-integer work against the caller's limit, and lets the caller interrupt it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "nucert/sampler.h"

namespace nucert::detail {

class WorkMeter {
 public:
  void set_limit(std::uint64_t limit) { limit_ = limit; }
  void set_check(std::function<void()> check) { check_ = std::move(check); }
  void start_row() { spent_ = 0; }

  // Called before a pass begins, so that a refusal is quick.
  void require_room(std::uint64_t work) const {
    if (spent_ + work <= limit_) return;
    throw WorkLimit(
        "the row lies so near a rounding midpoint that its next pass may take the work to " +
        std::to_string(spent_ + work) + " units, but the limit is " + std::to_string(limit_));
  }

  // Called as the work is done.
  void spend(std::uint64_t work) {
    require_room(work);
    spent_ += work;
    unchecked_ += work;
    if (unchecked_ < kWorkBetweenChecks) return;
    unchecked_ = 0;
    if (check_) check_();
  }

 private:
  // Some 10 ms: prompt for a person, and long beside a check that must take a lock.
  static constexpr std::uint64_t kWorkBetweenChecks = 32768;

  std::uint64_t limit_ = kNoWorkLimit;
  std::uint64_t spent_ = 0;
  std::uint64_t unchecked_ = 0;
  std::function<void()> check_;
};

}  // namespace nucert::detail
