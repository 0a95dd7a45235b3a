#include "src/edited_logits.h"

#include <string>

namespace nucert::detail {

void EditedLogits::start(RowView row, const Chain& chain, Index step) {
  for (const Entry& entry : entries_) slots_[entry.token] = 0;
  entries_.clear();
  if (slots_.size() < row.size()) slots_.resize(row.size());
  row_ = row;
  step_ = step;
  count_history(chain);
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
  const auto is_read = [&](Reads reads) {
    return (chain.repetition_penalty != 1 && chain.history.repetition_penalty == reads) ||
           (chain.presence_penalty != 0 && chain.history.presence_penalty == reads) ||
           (chain.frequency_penalty != 0 && chain.history.frequency_penalty == reads);
  };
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
  if (is_read(Reads::kAll) || is_read(Reads::kOutput)) count_last_of(chain.output_tokens, true);
  if (is_read(Reads::kAll)) count_last_of(chain.prompt_tokens, false);
}

void EditedLogits::refuse_overflow(const Entry& entry, const char* link) const {
  throw InvalidInput(row_name(Input::kLogits, step_) + ": " + link + " overflows on token " +
                     std::to_string(entry.token) + ", whose logit is " + text(entry.logit));
}

}  // namespace nucert::detail
