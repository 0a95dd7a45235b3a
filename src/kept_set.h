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

}  // namespace nucert::detail
