// FNV-1a. Unlike std::hash it is the same in every build, so seeds and reports may depend on it.
#pragma once

#include <cstdint>
#include <string_view>

namespace nucert::harness {

inline constexpr std::uint64_t kHashOfNothing = 0xCBF29CE484222325;

inline std::uint64_t stable_hash(std::string_view bytes, std::uint64_t hash = kHashOfNothing) {
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3;
  return hash;
}

}  // namespace nucert::harness
