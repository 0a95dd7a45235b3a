// Which of a list's positions a narrowing kept. Bits cost the kernels far less than IDs would.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>

#include "src/candidates.h"

namespace nucert::detail {

static_assert(std::endian::native == std::endian::little, "the kernels write these words as bytes");

class KeptSet {
 public:
  // Keeps what the `keep` kernel does. It returns how many keys went to `out`.
  template <class T>
  std::size_t keep(std::span<const T> keys, const T* block_tops, T edge, std::size_t ties, T* out) {
    reserve(keys.size());
    const Kept kept = kernels<T>().keep(keys, block_tops, edge, ties, out, words_, blocks_);
    block_count_ = kept.blocks;
    return kept.keys;
  }

  template <class T>
  Portion mass_and_keep(std::span<const T> keys, const Weighing<T>& weighing, T edge, T* out) {
    reserve(keys.size());
    block_count_ = block_count(keys.size());
    std::iota(blocks_, blocks_ + block_count_, 0);
    return kernels<T>().mass_and_keep(keys, weighing, edge, out, words_);
  }

  void copy(const KeptSet& other) {
    reserve(other.positions_);
    block_count_ = other.block_count_;
    std::copy_n(other.words_, block_count_ * kBlockWords, words_);
    std::copy_n(other.blocks_, block_count_, blocks_);
  }

  // The length of the list that was narrowed.
  std::size_t capacity() const { return positions_; }

  // Where the kept token with this index, from 0, stood before.
  std::size_t position_of(std::size_t index) const {
    return position_of_bit(kernel_set().nth_set_bit(words_, index));
  }

  template <class Visit>
  void for_each_position(const Visit& visit) const {
    for (std::size_t word = 0; word < block_count_ * kBlockWords; ++word) {
      const std::size_t first = position_of_bit(word * 64);
      for (std::uint64_t bits = words_[word]; bits != 0; bits &= bits - 1)
        visit(first + static_cast<std::size_t>(std::countr_zero(bits)));
    }
  }

 private:
  void reserve(std::size_t positions) {
    positions_ = positions;
    words_ = word_memory_.reserve(block_count(positions) * kBlockWords);
    blocks_ = block_memory_.reserve(block_count(positions));
  }

  std::size_t position_of_bit(std::size_t bit) const {
    return blocks_[bit / kBlock] * kBlock + bit % kBlock;
  }

  // Only the blocks that are listed have words, so a small set is quick to copy and to search.
  std::uint32_t* blocks_ = nullptr;
  std::uint64_t* words_ = nullptr;
  std::size_t block_count_ = 0;
  std::size_t positions_ = 0;
  Scratch<std::uint32_t> block_memory_;
  Scratch<std::uint64_t> word_memory_;
};

// Some of a list of keys, in their order.
template <class T>
struct Sublist {
  // Takes the keys above edge, and the first `ties` (or kAllTies) that equal it.
  void take(std::span<const T> from, const T* block_tops, T edge, std::size_t ties) {
    T* const out = memory.reserve(from.size());
    keys = {out, positions.keep(from, block_tops, edge, ties, out)};
    lowest = edge;
  }

  // Takes the keys from a finite edge upwards, and returns the mass of the whole list.
  double take_weighing_all(std::span<const T> from, T edge, const Weighing<T>& weighing) {
    T* const out = memory.reserve(from.size());
    const Portion found = positions.mass_and_keep(from, weighing, edge, out);
    keys = {out, found.count};
    lowest = edge;
    return found.mass;
  }

  void copy(const Sublist& other) {
    T* const out = memory.reserve(other.positions.capacity());
    keys = {out, std::copy(other.keys.begin(), other.keys.end(), out)};
    positions.copy(other.positions);
  }

  std::span<const T> keys;
  T lowest = 0;
  KeptSet positions;
  Scratch<T> memory;
};

}  // namespace nucert::detail
