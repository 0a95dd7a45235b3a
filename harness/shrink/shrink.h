// Makes a failing trial small, round and believable, within a budget of calls to the subject.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>

#include "harness/model/subject.h"

namespace nucert::harness {

// A row this short can be read at a glance.
inline constexpr std::size_t kFewTokens = 8;

struct ShrinkBudget {
  std::size_t calls = 1500;
  std::size_t work = 30'000'000;  // Row values times tokens, over all calls.
  std::chrono::seconds time{15};  // Only a slow subject or a very long row comes to this.
  // If it is set, a trial that it refuses is not sent, such as one that would take the subject
  // long.
  std::function<bool(const Trial&)> affords;
  bool keeps_rows =
      false;  // The rows and settings are believable, and only the draws are too many.
};

// Returns the simplest trial found for which still_fails holds. Every trial that it tries is one
// that the subject has declared it can take.
Trial shrink(Trial trial, const Terms& terms, const std::function<bool(const Trial&)>& still_fails,
             ShrinkBudget budget);

}  // namespace nucert::harness
