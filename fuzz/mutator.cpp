// Mutates an input field by field, and rations long rows.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "fuzz/compared_lengths.h"
#include "fuzz/decoder.h"
#include "harness/generate/random.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t capacity);

namespace nucert::harness::fuzz {
namespace {

// Each input earns this many row values, and a longer row must be paid for. So rows of any length
// are run, but long ones take a bounded share of the time.
constexpr std::int64_t kValuesEarned = 3;
constexpr std::uint32_t kFreeLength = 24;

std::uint64_t boundary_length(Random& random) {
  const std::size_t width = random.pick<std::size_t>({2, 3})
                            << random.below(random.one_in(4) ? 17 : 9);
  return random.pick<std::size_t>(
      {random.between(1, 12), random.between(1, 40), width - 1 + random.below(3)});
}

// An edit that ties with the one before it, or is a few ulps from it, or is an ordinary logit.
std::size_t add_edit(std::uint8_t* data, std::size_t size, Random& random) {
  size -= (size - sizeof(Header)) % kEditBytes;
  double logit = random.normal() * random.pick({1.0, 10.0, 300.0});
  if (size > sizeof(Header) && !random.one_in(3)) {
    std::memcpy(&logit, data + size - sizeof logit, sizeof logit);
    const Dtype dtype = random.pick({Dtype::kF64, Dtype::kF32, Dtype::kBf16, Dtype::kF16});
    logit = step_by(dtype, round_to(dtype, logit), random.pick({0, 0, 1, -1, 2}));
  }
  const auto position = static_cast<std::int16_t>(static_cast<int>(random.below(32)) - 16);
  std::memcpy(data + size, &position, sizeof position);
  std::memcpy(data + size + sizeof position, &logit, sizeof logit);
  return size + kEditBytes;
}

std::size_t mutate(std::uint8_t* data, std::size_t size, std::size_t capacity, Random& random) {
  static std::int64_t credit = 0;
  const std::size_t kind = random.below(8);
  if (kind < 2) size = LLVMFuzzerMutate(data, size, capacity);
  Header header = read_header({data, size});
  size = std::max(size, sizeof header);
  if (kind == 2) header.length = boundary_length(random);
  if (kind > 2 || random.one_in(2)) header.seed = random.next();
  if (kind == 3)
    size = random.one_in(3) || size + kEditBytes > capacity ? sizeof header
                                                            : add_edit(data, size, random);

  credit = std::min(credit + kValuesEarned, kValuesEarned * 1000);
  if (row_length(header) > kFreeLength && credit < 0)
    header.length = random.between(1, kFreeLength);
  // Half of what is spent on long rows goes to the lengths that the subject itself looks for.
  const std::span<const std::uint32_t> compared = compared_lengths();
  if (row_length(header) > kFreeLength && !compared.empty() && random.one_in(2)) {
    header.length = compared[random.below(compared.size())] + random.pick({0, 0, 0, 1, -1});
  }
  if (row_length(header) > kFreeLength) credit -= row_length(header);
  // Costly structures are rich in coverage, and would otherwise take over the campaign.
  if (!random.one_in(4)) header.structure = static_cast<std::uint8_t>(random.next());
  std::memcpy(data, &header, sizeof header);
  for (std::size_t changes = kind > 4 ? random.between(1, 3) : 0; changes > 0; --changes) {
    data[random.between(offsetof(Header, structure), offsetof(Header, float_mode))] =
        static_cast<std::uint8_t>(random.next());
  }
  return size;
}

}  // namespace
}  // namespace nucert::harness::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t capacity, unsigned seed) {
  nucert::harness::Random random(seed);
  if (capacity < sizeof(nucert::harness::fuzz::Header))
    return LLVMFuzzerMutate(data, size, capacity);
  return nucert::harness::fuzz::mutate(data, size, capacity, random);
}
