#include "src/row_loader.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <limits>
#include <type_traits>

#include "src/float_environment.h"
#include "src/links/link.h"

namespace nucert::detail {
namespace {

// Writes up to a run of the row's keys, from `start` on, in a wider type.
void widen_run(RowView row, std::size_t start, std::span<float> out) {
  const auto widen = row.type() == RowView::Type::kBFloat16 ? kernel_set().widen_bfloat16
                                                            : kernel_set().widen_float16;
  widen({static_cast<const std::uint16_t*>(row.data()) + start, out.size()}, out.data());
}

void widen_run(RowView row, std::size_t start, std::span<double> out) {
  std::array<float, kRun + kSpare> floats;
  const float* keys = floats.data();
  if (row.type() == RowView::Type::kFloat32) {
    keys = static_cast<const float*>(row.data()) + start;
  } else {
    widen_run(row, start, std::span(floats).first(out.size()));
  }
  kernel_set().widen_float32({keys, out.size()}, out.data());
}

// Each run is surveyed while widening has left it in the nearest cache.
template <class T>
Survey<T> widen_and_survey(RowView row, T* block_tops, T* keys) {
  Survey<T> whole{-std::numeric_limits<T>::infinity(), false};
  for (std::size_t start = 0; start < row.size(); start += kRun) {
    const std::span run(keys + start, std::min(kRun, row.size() - start));
    widen_run(row, start, run);
    const Survey<T> part = kernels<T>().survey(run, block_tops + start / kBlock, nullptr);
    whole = {std::max(whole.top, part.top), whole.may_hold_nan || part.may_hold_nan};
  }
  return whole;
}

}  // namespace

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
  const Survey<T> found = is_narrow ? widen_and_survey(row, block_tops, copy)
                                    : kernels<T>().survey(keys, block_tops, copy);
  Candidates<T> candidates{keys, block_tops, found.top, chain.input};
  validate_values(candidates, found.may_hold_nan, step);
  if (!is_edited) return candidates;

  candidates.keys = {copy, keys.size()};
  edited_.start(candidates.keys, chain, step, counted);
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
  std::size_t inexact = 0;
  for (const EditedLogits::Entry& entry : edited_.entries()) {
    const auto key = static_cast<T>(entry.logit);
    if constexpr (std::is_same_v<T, float>) {
      if (std::isinf(key) && key != entry.logit) throw NeedsDoubles();
      rounded[inexact] = key;
      exact[inexact] = entry.logit;
      inexact += key != entry.logit ? 1 : 0;
    }
    const T old = std::exchange(keys[entry.token], key);
    const std::size_t block = entry.token / kBlock;
    if (key > block_tops[block]) {
      block_tops[block] = key;
    } else if (old == block_tops[block]) {
      const std::size_t start = block * kBlock;
      kernels<T>().survey({keys + start, std::min(kBlock, size - start)}, block_tops + block,
                          nullptr);
    }
  }
  const std::size_t blocks = block_count(size);
  T* const unused = std::get<Memory<T>>(memory_).tops_of_tops.reserve(block_count(blocks));
  candidates.top = kernels<T>().survey({block_tops, blocks}, unused, nullptr).top;
  candidates.rounded = {{rounded, inexact}, {exact, inexact}};
}

template Candidates<float> RowLoader::load(RowView, const Chain&, Index, const HistoryCounts*);
template Candidates<double> RowLoader::load(RowView, const Chain&, Index, const HistoryCounts*);

}  // namespace nucert::detail
