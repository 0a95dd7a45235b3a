#include "src/edited_logits.h"

#include <string>

namespace nucert::detail {

void EditedLogits::start(RowView row, const Chain& chain, Index step,
                         const HistoryCounts* counted) {
  for (const Entry& entry : entries_) slots_[entry.token] = 0;
  entries_.clear();
  if (slots_.size() < row.size()) slots_.resize(row.size());
  row_ = row;
  step_ = step;
  if (counted == nullptr) return count_history(chain);
  for (const auto& [token, count] : counted->counts()) {
    if (!in_row(token)) continue;
    Entry& entry = entry_of(token);
    entry.in_output = count.in_output;
    entry.in_all = count.in_all;
  }
}

EditedLogits::Entry& EditedLogits::entry_of(std::int64_t token) {
  const auto id = static_cast<std::uint32_t>(token);
  if (slots_[id] == 0) {
    const double logit = row_.type() == RowView::Type::kFloat64
                             ? static_cast<const double*>(row_.data())[id]
                             : static_cast<const float*>(row_.data())[id];
    entries_.push_back({logit, id});
    slots_[id] = static_cast<std::uint32_t>(entries_.size());
  }
  return entries_[slots_[id] - 1];
}

void EditedLogits::count_history(const Chain& chain) {
  auto room = static_cast<std::size_t>(chain.history.window);
  if (room == 0) room = std::numeric_limits<std::size_t>::max();
  const auto count_last_of = [&](std::span<const std::int64_t> tokens, bool is_output) {
    tokens = tokens.last(std::min(room, tokens.size()));
    room -= tokens.size();
    for (const std::int64_t token : tokens) {
      if (!in_row(token)) continue;
      Entry& entry = entry_of(token);
      ++entry.in_all;
      entry.in_output += is_output ? 1 : 0;
    }
  };
  if (is_read(chain, Reads::kAll) || is_read(chain, Reads::kOutput))
    count_last_of(chain.output_tokens, true);
  if (is_read(chain, Reads::kAll)) count_last_of(chain.prompt_tokens, false);
}

void EditedLogits::refuse_overflow(const Entry& entry, const char* link) const {
  throw InvalidInput(row_name(Input::kLogits, step_) + ": " + link + " overflows on token " +
                     std::to_string(entry.token) + ", whose logit is " + text(entry.logit));
}

}  // namespace nucert::detail
