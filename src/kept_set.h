// Which of a list's positions a narrowing kept. A bitmap costs the kernels far less than IDs would.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "src/candidates.h"

namespace nucert::detail {

static_assert(std::endian::native == std::endian::little, "the kernels write these words as bytes");

class KeptSet {
 public:
  // Empties the set, and returns the bitmap for the `keep` kernel.
  std::uint8_t* reset(std::size_t positions) {
    const std::size_t count = block_count(positions) * (kBlock / 64);
    words_ = {memory_.reserve(count), count};
    std::fill(words_.begin(), words_.end(), 0);
    return reinterpret_cast<std::uint8_t*>(words_.data());
  }

  void copy(const KeptSet& other) {
    words_ = {memory_.reserve(other.words_.size()), other.words_.size()};
    std::copy(other.words_.begin(), other.words_.end(), words_.begin());
  }

  std::size_t capacity() const { return words_.size() * 64; }

  // Where the kept token with this index, from 0, stood before.
  std::size_t position_of(std::size_t index) const {
    return kernel_set().nth_set_bit(words_.data(), index);
  }

  template <class Visit>
  void for_each_position(const Visit& visit) const {
    for (std::size_t word = 0; word < words_.size(); ++word) {
      for (std::uint64_t bits = words_[word]; bits != 0; bits &= bits - 1)
        visit(word * 64 + static_cast<std::size_t>(std::countr_zero(bits)));
    }
  }

 private:
  Scratch<std::uint64_t> memory_;
  std::span<std::uint64_t> words_;
};

// Some of a list of keys, in their order.
template <class T>
struct Sublist {
  // Takes the keys above edge, and the first `ties` (or kAllTies) that equal it.
  void take(std::span<const T> from, const T* block_tops, T edge, std::size_t ties) {
    T* const out = memory.reserve(from.size());
    keys = {out,
            kernels<T>().keep(from, block_tops, edge, ties, out, positions.reset(from.size()))};
    lowest = edge;
  }

  // Takes the keys from a finite edge upwards, and returns the mass of the whole list.
  double take_weighing_all(std::span<const T> from, T edge, const Weighing<T>& weighing) {
    T* const out = memory.reserve(from.size());
    const Portion found =
        kernels<T>().mass_and_keep(from, weighing, edge, out, positions.reset(from.size()));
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
