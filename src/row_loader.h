// Turns a row of any type into validated candidates, with the chain's edits applied.
#pragma once

#include <tuple>

#include "src/candidates.h"
#include "src/edited_logits.h"
#include "src/validate.h"

namespace nucert::detail {

class RowLoader {
 public:
  // The result lasts until the next call. A row of doubles cannot be loaded as floats, and any
  // other may throw NeedsDoubles if it is.
  template <class T>
  Candidates<T> load(RowView row, const Chain& chain, Index step, const HistoryCounts* counted);

 private:
  template <class T>
  struct Memory {
    T* room_for(std::size_t tokens) { return keys.reserve(block_count(tokens) * kBlock); }

    Scratch<T> keys;
    Scratch<T> block_tops;
    Scratch<T> tops_of_tops;
  };

  template <class T>
  Survey<T> survey(RowView row, T* block_tops, T* copy);
  template <class T>
  void write_edits(T* keys, T* block_tops, Candidates<T>& candidates);

  std::tuple<Memory<float>, Memory<double>> memory_;
  EditedLogits edited_;
  Scratch<float> rounded_keys_;
  Scratch<double> exact_keys_;
  Scratch<std::size_t> stale_blocks_;
};

}  // namespace nucert::detail
