// The tokens still in play, and the question that every stage answers about them.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <limits>
#include <span>

#include <hwy/aligned_allocator.h>

#include "nucert/sampler.h"
#include "src/kernels.h"
#include "src/rounded_edits.h"

namespace nucert::detail {

// Uninitialised memory that only grows, so a warm sampler allocates nothing.
template <class T>
class Scratch {
 public:
  // Room for `size` elements and the kernels' spare ones. Growing loses the contents.
  T* reserve(std::size_t size) {
    if (size + kSpare > capacity_) {
      // Doubling keeps growth rare when sizes vary. Pages that are never touched cost nothing.
      const std::size_t wanted = std::bit_ceil(size) + kSpare;
      memory_ = hwy::AllocateAligned<T>(wanted);
      capacity_ = memory_ ? wanted : 0;
      if (!memory_) throw std::bad_alloc();
    }
    return memory_.get();
  }

 private:
  hwy::AlignedFreeUniquePtr<T[]> memory_;
  std::size_t capacity_ = 0;
};

// The whole row at first, then what each cut left; always in ID order.
template <class T>
struct Candidates {
  std::span<const T> keys;
  const T* block_tops = nullptr;  // Needed only for questions in rank order.
  T top = 0;
  Input input = Input::kLogits;
  double temperature = 1;
  RoundedEdits rounded{};  // Of the whole row, so some may have been cut. Only floats have any.

  T mask() const { return input == Input::kLogits ? -std::numeric_limits<T>::infinity() : 0; }
};

// Another thread may write to the caller's row during a call, so no pass may rely on what an
// earlier one found, and even a copy may hold any values, NaN among them. Memory must stay safe,
// and loops must end. Where that needs something that is true of every steady row, this checks it.
inline void require_unchanged(bool holds) {
  if (!holds) throw InvalidInput("the row was written to during the call");
}

// Drops NaN from a copy of some keys, since it is not safe to sort.
template <class T>
std::span<T> without_nan(std::span<T> keys) {
  return {keys.begin(),
          std::remove_if(keys.begin(), keys.end(), [](T key) { return std::isnan(key); })};
}

// Both the cut and the draw ask: which is the first token, in this order, whose rounded cumulative
// probability is at least `threshold`? (round(c) > draw is round(c) >= the double after draw.)
struct Question {
  Scan order;
  double threshold;  // In (0, 1].
};

// The answer. In rank order it is the nth (from 1) token whose key is `key`; in ID order it is
// the token at `position`.
struct Crossing {
  double key = 0;
  std::size_t nth = 0;
  bool last_of_ties = false;  // Known to be so, which saves looking for the nth.
  std::size_t position = 0;
};

}  // namespace nucert::detail
