#include "src/row_loader.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <limits>
#include <type_traits>

#include "src/float_environment.h"
#include "src/links/link.h"

namespace nucert::detail {

// Writes the tops of the blocks, and the row in this type unless `copy` is null.
template <class T>
Survey<T> RowLoader::survey(RowView row, T* block_tops, T* copy) {
  if (row.element_bytes() == sizeof(T))
    return kernels<T>().survey({static_cast<const T*>(row.data()), row.size()}, block_tops, copy);
  if constexpr (std::is_same_v<T, float>) {
    const std::span bits(static_cast<const std::uint16_t*>(row.data()), row.size());
    return row.type() == RowView::Type::kBFloat16
               ? kernel_set().survey_bfloat16(bits, block_tops, copy)
               : kernel_set().survey_float16(bits, block_tops, copy);
  } else {
    auto& memory = std::get<Memory<float>>(memory_);
    float* const floats = memory.room_for(row.size());
    survey(row, memory.block_tops.reserve(block_count(row.size())), floats);
    kernel_set().widen_float32({floats, row.size()}, copy);
    return kernels<T>().survey({copy, row.size()}, block_tops, nullptr);
  }
}

template <class T>
Candidates<T> RowLoader::load(RowView row, const Chain& chain, Index step,
                              const HistoryCounts* counted) {
  validate_length(row.size(), chain.input, step);
  const auto edits = [&](Link link) {
    return definition_of(link).edit != nullptr && definition_of(link).is_on(chain);
  };
  const bool is_edited = std::ranges::any_of(chain.links, edits);
  Memory<T>& memory = std::get<Memory<T>>(memory_);
  const bool is_narrow = row.element_bytes() < sizeof(T);
  // Edits are written into a copy, which the first pass makes as it reads.
  T* const copy = is_edited || is_narrow ? memory.room_for(row.size()) : nullptr;
  const std::span keys(is_narrow ? copy : static_cast<const T*>(row.data()), row.size());
  T* const block_tops = memory.block_tops.reserve(block_count(keys.size()));
  const Survey<T> found = survey(row, block_tops, copy);
  Candidates<T> candidates{keys, block_tops, found.top, chain.input};
  validate_values(candidates, found.may_hold_nan, step);
  if (!is_edited) return candidates;

  candidates.keys = {copy, keys.size()};
  edited_.start(std::span(copy, keys.size()), chain, step, counted);
  for (const Link link : chain.links) {
    if (edits(link)) definition_of(link).edit(chain, edited_);
  }
  write_edits(copy, block_tops, candidates);
  validate_values(candidates, false, step);
  return candidates;
}

template <class T>
void RowLoader::write_edits(T* keys, T* block_tops, Candidates<T>& candidates) {
  const std::size_t size = candidates.keys.size();
  float* const rounded = rounded_keys_.reserve(edited_.entries().size());
  double* const exact = exact_keys_.reserve(edited_.entries().size());
  std::size_t* const stale = stale_blocks_.reserve(edited_.entries().size());
  std::size_t inexact = 0;
  std::size_t stale_count = 0;
  for (const EditedLogits::Entry& entry : edited_.entries()) {
    const auto key = static_cast<T>(entry.logit);
    if (std::is_same_v<T, float> && key != entry.logit) {
      if (std::isinf(key)) throw NeedsDoubles();
      rounded[inexact] = static_cast<float>(key);
      exact[inexact++] = entry.logit;
    }
    keys[entry.token] = key;
    T& top = block_tops[entry.token / kBlock];
    if (entry.unedited == top) {
      stale[stale_count++] = entry.token / kBlock;
      top = std::numeric_limits<T>::infinity();  // So it is listed only once.
    } else if (key > top) {
      top = key;
    }
  }
  for (const std::size_t block : std::span(stale, stale_count)) {
    const std::size_t start = block * kBlock;
    kernels<T>().survey({keys + start, std::min(kBlock, size - start)}, block_tops + block,
                        nullptr);
  }
  const std::size_t blocks = block_count(size);
  T* const unused = std::get<Memory<T>>(memory_).tops_of_tops.reserve(block_count(blocks));
  candidates.top = kernels<T>().survey({block_tops, blocks}, unused, nullptr).top;
  candidates.rounded = {{rounded, inexact}, {exact, inexact}};
}

template Candidates<float> RowLoader::load(RowView, const Chain&, Index, const HistoryCounts*);
template Candidates<double> RowLoader::load(RowView, const Chain&, Index, const HistoryCounts*);

}  // namespace nucert::detail
