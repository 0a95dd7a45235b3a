// Making a child of a fuzz input. A child keeps most of its parent, so that coverage can guide the
// search. libFuzzer cannot see floating-point comparisons, so boundaries have to be constructed.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "harness/generate/random.h"
#include "harness/model/subject.h"

namespace nucert::harness::fuzz {

using Bytes = std::vector<std::uint8_t>;

struct MutationTools {
  Random& random;
  std::span<const std::uint32_t> compared_lengths;  // See fuzz/compared_lengths.h.
  std::size_t capacity;                             // A longer child will be cut short.
  // libFuzzer's own mutation of bytes, which returns the new size.
  std::function<std::size_t(std::uint8_t* data, std::size_t size, std::size_t capacity)>
      mutate_bytes;

  Bytes with_bytes_mutated(Bytes bytes) const {
    const std::size_t size = std::min(bytes.size(), capacity);
    bytes.resize(capacity);
    bytes.resize(mutate_bytes(bytes.data(), size, capacity));
    return bytes;
  }
};

class RecipeMutator {
 public:
  // An everyday case is one step on a row of a real vocabulary, at settings that people use.
  explicit RecipeMutator(bool makes_everyday_cases = false, bool has_scripts = false)
      : makes_everyday_cases_(makes_everyday_cases), has_scripts_(has_scripts) {}

  Bytes child_of(const Bytes& parent, const MutationTools& tools);

 private:
  bool makes_everyday_cases_;
  bool has_scripts_;
  std::uint64_t children_ = 0;
  std::int64_t credit_ = 0;  // In row values.
};

class RawMutator {
 public:
  Bytes child_of(const Bytes& parent, const Terms& terms, const MutationTools& tools);

 private:
  // Whether a request for this many row values may be run now. If so, it is paid for.
  bool affords(std::size_t values);

  // In row values, for requests of each number of bits.
  std::array<std::int64_t, 20> credit_{};
};

}  // namespace nucert::harness::fuzz
