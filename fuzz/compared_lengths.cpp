#include "fuzz/compared_lengths.h"

#include <algorithm>
#include <array>

#include "harness/mutate/decoder.h"

namespace nucert::harness::fuzz {
namespace {

std::uint64_t watched = 0;
std::array<std::uint32_t, 128> lengths;
std::size_t count = 0;

// The shortest lengths are left out, since loop counters and flags often equal them.
void note(std::uint64_t constant, std::uint64_t value) {
  if (value != watched || value < 4 || constant > kLongestRow || count == lengths.size()) return;
  if (std::count(lengths.data(), lengths.data() + count, constant) == 0)
    lengths[count++] = static_cast<std::uint32_t>(constant);
}

}  // namespace

void watch_length(std::uint64_t length) { watched = length; }

std::span<const std::uint32_t> compared_lengths() { return {lengths.data(), count}; }

}  // namespace nucert::harness::fuzz

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names.
extern "C" {
void __real___sanitizer_cov_trace_const_cmp4(std::uint32_t constant, std::uint32_t value);
void __real___sanitizer_cov_trace_const_cmp8(std::uint64_t constant, std::uint64_t value);
void __real___sanitizer_cov_trace_switch(std::uint64_t value, std::uint64_t* cases);

void __wrap___sanitizer_cov_trace_const_cmp4(std::uint32_t constant, std::uint32_t value) {
  nucert::harness::fuzz::note(constant, value);
  __real___sanitizer_cov_trace_const_cmp4(constant, value);
}

void __wrap___sanitizer_cov_trace_const_cmp8(std::uint64_t constant, std::uint64_t value) {
  nucert::harness::fuzz::note(constant, value);
  __real___sanitizer_cov_trace_const_cmp8(constant, value);
}

// `cases` holds their number, their width, and then the constants.
void __wrap___sanitizer_cov_trace_switch(std::uint64_t value, std::uint64_t* cases) {
  for (std::uint64_t i = 0; i < cases[0]; ++i) nucert::harness::fuzz::note(cases[i + 2], value);
  __real___sanitizer_cov_trace_switch(value, cases);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
