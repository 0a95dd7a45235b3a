#include "src/edited_logits.h"

#include <bit>
#include <cstring>
#include <string>

namespace nucert::detail {
namespace {

using Entry = EditedLogits::Entry;

// A sparse set, after Briggs and Torczon. The place of a token's entry is written over its key,
// which must be fetched anyway, and is believed only if that entry names the token.
template <class T>
inline Entry& find_or_add(std::uint32_t token, std::span<T> row, std::span<Entry> entries,
                          std::uint32_t& size) {
  std::uint32_t place = 0;
  std::memcpy(&place, &row[token], sizeof place);
  if (place < size && entries[place].token == token) return entries[place];
  place = size++;
  entries[place] = {row[token], row[token], 0, 0, token};
  std::memcpy(&row[token], &place, sizeof place);
  return entries[place];
}

}  // namespace

void EditedLogits::start(Row row, const Chain& chain, Index step, const HistoryCounts* counted) {
  row_ = row;
  length_ = std::visit([](auto keys) { return keys.size(); }, row);
  step_ = step;
  size_ = 0;
  if (counted != nullptr) {
    for (const auto& [token, times] : counted->counts()) {
      if (!in_row(token)) continue;
      Entry& entry = entry_of(token);
      entry.in_output = times.in_output;
      entry.in_all = times.in_all;
    }
    return;
  }
  const std::size_t window =
      chain.history.window == 0 ? SIZE_MAX : static_cast<std::size_t>(chain.history.window);
  const std::size_t of_output = std::min(window, chain.output_tokens.size());
  const std::size_t of_prompt = std::min(window - of_output, chain.prompt_tokens.size());
  if (is_read(chain, Reads::kAll) || is_read(chain, Reads::kOutput))
    count(chain.output_tokens.last(of_output), true);
  if (is_read(chain, Reads::kAll)) count(chain.prompt_tokens.last(of_prompt), false);
}

void EditedLogits::make_room(std::size_t more) {
  if (entries_.size() < size_ + more) entries_.resize(std::bit_ceil(size_ + more));
}

Entry& EditedLogits::entry_of(std::int64_t token) {
  make_room(1);
  const auto id = static_cast<std::uint32_t>(token);
  return std::visit([&](auto row) -> Entry& { return find_or_add(id, row, entries_, size_); },
                    row_);
}

// The members are copied, since the compiler must assume that a write to the row changes them.
void EditedLogits::count(std::span<const std::int64_t> tokens, bool are_output) {
  make_room(std::min(tokens.size(), length_));
  auto count_in = [=, entries = std::span(entries_), size = size_](auto row) mutable {
    for (const std::int64_t token : tokens) {
      if (static_cast<std::uint64_t>(token) >= row.size()) continue;
      Entry& entry = find_or_add(static_cast<std::uint32_t>(token), row, entries, size);
      ++entry.in_all;
      entry.in_output += are_output ? 1 : 0;
    }
    return size;
  };
  size_ = std::visit(count_in, row_);
}

void EditedLogits::refuse_overflow(const Entry& entry, const char* link) const {
  throw InvalidInput(row_name(Input::kLogits, step_) + ": " + link + " overflows on token " +
                     std::to_string(entry.token) + ", whose logit is " + text(entry.logit));
}

}  // namespace nucert::detail
