// The constants with which the code under test compares a row's length.
//
// libFuzzer remembers only the last few comparisons, and a sampler's loops soon push that one out.
// So the linker routes constant comparisons through here first.
#pragma once

#include <cstdint>
#include <span>

namespace nucert::harness::fuzz {

// Call it before each input.
void watch_length(std::uint64_t length);

// In the order in which they were first seen.
std::span<const std::uint32_t> compared_lengths();

}  // namespace nucert::harness::fuzz
