// How often each token is in the window of a loop's history. To count the history afresh at each
// step would make a loop quadratic.
#pragma once

#include <cstdint>
#include <deque>
#include <unordered_map>

#include "nucert/chain.h"

namespace nucert::detail {

// Whether a penalty that is on reads this part of the history.
inline bool is_read(const Chain& chain, Reads reads) {
  return (chain.repetition_penalty != 1 && chain.history.repetition_penalty == reads) ||
         (chain.presence_penalty != 0 && chain.history.presence_penalty == reads) ||
         (chain.frequency_penalty != 0 && chain.history.frequency_penalty == reads);
}

class HistoryCounts {
 public:
  struct Count {
    std::int64_t in_output = 0;
    std::int64_t in_all = 0;
  };

  // Counts only what the chain's penalties read.
  explicit HistoryCounts(const Chain& chain)
      : window_(static_cast<std::size_t>(chain.history.window)),
        is_needed_(is_read(chain, Reads::kAll) || is_read(chain, Reads::kOutput)) {
    if (is_read(chain, Reads::kAll)) {
      for (const std::int64_t token : chain.prompt_tokens) add(token, false);
    }
    for (const std::int64_t token : chain.output_tokens) add_output(token);
  }

  void add_output(std::int64_t token) {
    if (is_needed_) add(token, true);
  }

  const std::unordered_map<std::int64_t, Count>& counts() const { return counts_; }

 private:
  struct Added {
    std::int64_t token;
    bool is_output;
  };

  void add(std::int64_t token, bool is_output) {
    Count& count = counts_[token];
    ++count.in_all;
    count.in_output += is_output ? 1 : 0;
    if (window_ == 0) return;
    recent_.push_back({token, is_output});
    if (recent_.size() > window_) drop_oldest();
  }

  void drop_oldest() {
    const auto oldest = counts_.find(recent_.front().token);
    oldest->second.in_output -= recent_.front().is_output ? 1 : 0;
    if (--oldest->second.in_all == 0) counts_.erase(oldest);
    recent_.pop_front();
  }

  std::size_t window_;  // 0 keeps every token.
  bool is_needed_;
  std::deque<Added> recent_;
  std::unordered_map<std::int64_t, Count> counts_;
};

}  // namespace nucert::detail
