// Fuzzer bytes as a Recipe. libFuzzer cannot see floating-point comparisons, so it would never find
// a boundary; a recipe's expansion computes them, and grows a few bytes into a long row.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "harness/generate/recipe.h"

namespace nucert::harness::fuzz {

// The start of an input, little-endian. What follows is edits. Short inputs are padded with zeros.
// The committed corpus depends on this layout.
struct Header {
  // As it is, up to kLongestRow. With kEverydayMark added, it is the length of an everyday case.
  // Any other value stands for a short row.
  std::uint64_t length;
  std::uint64_t seed;
  std::uint8_t structure;
  std::uint8_t shape;
  std::uint8_t order;
  std::uint8_t magnitude;
  std::uint8_t masking;
  std::uint8_t temperature;
  std::uint8_t top_k;
  std::uint8_t threshold;
  std::uint8_t ulps;
  std::uint8_t op;
  std::uint8_t vector_target;
  std::uint8_t float_mode;
  // The links to turn on, one bit for each Link. They count only if the mark is kLinksMark, since
  // stored inputs have arbitrary bytes here and must keep their meaning.
  std::uint16_t links;
  std::uint16_t links_mark;
};
static_assert(sizeof(Header) == 32);

inline constexpr std::uint16_t kLinksMark = 0x4B4C;
inline constexpr std::uint64_t kEverydayMark = std::uint64_t{0x59414445} << 32;
inline constexpr std::size_t kLongestRow = 262144;
// A 16-bit position, counted from the end if its top bit is set, and a double.
inline constexpr std::size_t kEditBytes = 10;
// For a scenario, what follows the header is its script: a kind and a number for each command.
inline constexpr std::size_t kCommandBytes = 2;

Header read_header(std::span<const std::uint8_t> bytes);
std::uint32_t row_length(const Header& header);
bool is_everyday(const Header& header);

// The structure is one of those given, which a target may repeat to make them likelier.
Recipe decode(std::span<const std::uint8_t> bytes, std::span<const Structure> structures);

}  // namespace nucert::harness::fuzz
