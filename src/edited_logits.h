// The few logits of a row that edits have changed, as doubles. The row itself is never written.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "nucert/sampler.h"
#include "src/float_environment.h"
#include "src/history_counts.h"
#include "src/validate.h"

namespace nucert::detail {

class EditedLogits {
 public:
  struct Entry {
    double logit;
    std::uint32_t token;
    // How often it is in the window of the output, and of the prompt followed by the output.
    std::uint64_t in_output = 0;
    std::uint64_t in_all = 0;
  };

  // Forgets all edits, and counts the history that the penalties read, unless a loop has `counted`
  // it. The row holds valid floats or doubles, and `step` is for messages.
  void start(RowView row, const Chain& chain, Index step, const HistoryCounts* counted);
  std::span<const Entry> entries() const { return entries_; }

  void mask(std::int64_t token) {
    if (in_row(token)) entry_of(token).logit = kMasked;
  }

  // Replaces the token's logit with change(logit). `link` is named if that overflows.
  template <class Change>
  void edit(std::int64_t token, const char* link, const Change& change) {
    if (in_row(token)) apply(entry_of(token), link, change);
  }

  // The same with change(logit, count), once for each token in the history that a penalty reads.
  template <class Change>
  void edit_history(Reads reads, const char* link, const Change& change) {
    for (Entry& entry : entries_) {
      const auto count =
          static_cast<std::int64_t>(reads == Reads::kAll ? entry.in_all : entry.in_output);
      if (count > 0)
        apply(entry, link, [&](double logit) { return change(logit, static_cast<double>(count)); });
    }
  }

 private:
  static constexpr double kMasked = -std::numeric_limits<double>::infinity();

  bool in_row(std::int64_t token) const { return static_cast<std::uint64_t>(token) < row_.size(); }
  Entry& entry_of(std::int64_t token);
  void count_history(const Chain& chain);
  [[noreturn]] void refuse_overflow(const Entry& entry, const char* link) const;

  template <class Change>
  void apply(Entry& entry, const char* link, const Change& change) const {
    if (entry.logit == kMasked) return;
    const double changed = change(entry.logit);
    if (!std::isfinite(changed)) refuse_overflow(entry, link);
    entry.logit = changed;
  }

  RowView row_;
  Index step_;
  std::vector<Entry> entries_;
  std::vector<std::uint32_t> slots_;  // For each token, its entry's index from 1, or 0.
};

}  // namespace nucert::detail
