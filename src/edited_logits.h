// The few logits of a row that edits have changed, as doubles.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <variant>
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
    double unedited;
    // How often it is in the window of the output, and of the prompt followed by the output.
    std::int64_t in_output;
    std::int64_t in_all;
    std::uint32_t token;
  };

  // The sampler's own copy of a valid row.
  using Row = std::variant<std::span<float>, std::span<double>>;

  // Forgets all edits, and counts the history that the penalties read, unless a loop has `counted`
  // it. `step` is for messages. The row's value of each entry is lost, until the caller writes it.
  void start(Row row, const Chain& chain, Index step, const HistoryCounts* counted);
  std::span<const Entry> entries() const { return {entries_.data(), size_}; }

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
    for (Entry& entry : std::span(entries_).first(size_)) {
      const std::int64_t count = reads == Reads::kAll ? entry.in_all : entry.in_output;
      if (count > 0)
        apply(entry, link, [&](double logit) { return change(logit, static_cast<double>(count)); });
    }
  }

 private:
  static constexpr double kMasked = -std::numeric_limits<double>::infinity();

  bool in_row(std::int64_t token) const { return static_cast<std::uint64_t>(token) < length_; }
  void make_room(std::size_t more);
  Entry& entry_of(std::int64_t token);
  void count(std::span<const std::int64_t> tokens, bool are_output);
  [[noreturn]] void refuse_overflow(const Entry& entry, const char* link) const;

  template <class Change>
  void apply(Entry& entry, const char* link, const Change& change) const {
    if (entry.logit == kMasked) return;
    const double changed = change(entry.logit);
    if (!std::isfinite(changed)) refuse_overflow(entry, link);
    entry.logit = changed;
  }

  Row row_;
  std::size_t length_ = 0;
  Index step_;
  std::vector<Entry> entries_;  // It only grows.
  std::uint32_t size_ = 0;
};

}  // namespace nucert::detail
