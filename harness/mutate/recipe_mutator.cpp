// Mutates a recipe field by field, and rations long rows.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "harness/mutate/decoder.h"
#include "harness/mutate/mutator.h"

namespace nucert::harness::fuzz {
namespace {

// Each input earns this many row values, and a longer row must be paid for. So rows of any length
// are run, but long ones take a bounded share of the time.
constexpr std::int64_t kValuesEarnedByRecipe = 3;
constexpr std::uint32_t kFreeRecipeLength = 24;
// An everyday case costs about as much as this many other inputs. So these cases take a third of
// the time, or half where every input is a recipe.
constexpr std::uint64_t kRecipesPerEverydayCase = 500;

std::uint64_t boundary_length(Random& random) {
  const std::size_t width = random.pick<std::size_t>({2, 3})
                            << random.below(random.one_in(4) ? 17 : 9);
  return random.pick<std::size_t>(
      {random.between(1, 12), random.between(1, 40), width - 1 + random.below(3)});
}

// An edit that ties with the one before it, or is a few ulps from it, or is an ordinary logit.
void add_edit(Bytes& bytes, Random& random) {
  const std::size_t size = bytes.size() - (bytes.size() - sizeof(Header)) % kEditBytes;
  double logit = random.normal() * random.pick({1.0, 10.0, 300.0});
  if (size > sizeof(Header) && !random.one_in(3)) {
    std::memcpy(&logit, &bytes[size - sizeof logit], sizeof logit);
    const Dtype dtype = random.pick({Dtype::kF64, Dtype::kF32, Dtype::kBf16, Dtype::kF16});
    logit = step_by(dtype, round_to(dtype, logit), random.pick({0, 0, 1, -1, 2}));
  }
  const auto position = static_cast<std::int16_t>(static_cast<int>(random.below(32)) - 16);
  bytes.resize(size + kEditBytes);
  std::memcpy(&bytes[size], &position, sizeof position);
  std::memcpy(&bytes[size + sizeof position], &logit, sizeof logit);
}

// A command is put in or taken out. The tables and the other requests stay as they are.
void change_script(Bytes& bytes, Random& random) {
  const std::size_t commands = (bytes.size() - sizeof(Header)) / kCommandBytes;
  const bool erases = commands > 0 && random.one_in(3);
  const auto at = bytes.begin() +
                  static_cast<std::ptrdiff_t>(
                      sizeof(Header) + kCommandBytes * random.below(commands + (erases ? 0 : 1)));
  if (erases) {
    bytes.erase(at, at + kCommandBytes);
  } else {
    bytes.insert(
        at, {static_cast<std::uint8_t>(random.next()), static_cast<std::uint8_t>(random.next())});
  }
}

// One link is switched, or all are turned off, or any set is chosen.
void change_links(Header& header, Random& random) {
  const std::uint64_t before = header.links_mark == kLinksMark ? header.links : 0;
  const std::uint64_t switched = before ^ (1U << random.below(kLinkCount));
  header.links = static_cast<std::uint16_t>(
      random.pick<std::uint64_t>({switched, switched, 0, 0, random.below(1U << kLinkCount)}));
  header.links_mark = kLinksMark;
}

// Coverage cannot lead to a kernel's path for real vocabularies, since the rows on the way there
// are too slow to try. So these owe nothing to a parent.
Bytes everyday_case(Random& random) {
  Bytes bytes(sizeof(Header));
  for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random.next());
  Header header = read_header(bytes);
  header.length =
      kEverydayMark + random.pick<std::uint64_t>({32000, 50257, 100277, 128256, 151936, 262144});
  header.links = static_cast<std::uint16_t>(random.one_in(3) ? header.links : 0);
  header.links_mark = kLinksMark;
  std::memcpy(bytes.data(), &header, sizeof header);
  return bytes;
}

}  // namespace

Bytes RecipeMutator::child_of(const Bytes& parent, const MutationTools& tools) {
  if (makes_everyday_cases_ && ++children_ % kRecipesPerEverydayCase == 0)
    return everyday_case(tools.random);
  enum class Change { kBytes, kLength, kEdits, kLinks, kFields, kSeed };
  using enum Change;
  Random& random = tools.random;
  // The seed decides every detail that the fields leave open, so a new one makes a stranger.
  const Change change =
      random.pick({kBytes, kLength, kEdits, kLinks, kFields, kFields, kSeed, kSeed});

  Bytes child = change == kBytes ? tools.with_bytes_mutated(parent) : parent;
  child.resize(std::max(child.size(), sizeof(Header)));
  for (std::size_t fields = change == kFields ? random.between(1, 3) : 0; fields > 0; --fields) {
    child[random.between(offsetof(Header, structure), offsetof(Header, float_mode))] =
        static_cast<std::uint8_t>(random.next());
  }
  if (change == kEdits) {
    const bool full = child.size() + kEditBytes > tools.capacity;
    if (full || (child.size() > sizeof(Header) && random.one_in(3))) {
      child.resize(sizeof(Header));
    } else {
      add_edit(child, random);
    }
  }
  for (std::size_t changes = has_scripts_ && random.one_in(2) ? random.between(1, 4) : 0;
       changes > 0; --changes)
    change_script(child, random);
  Header header = read_header(child);
  if (change == kLength || is_everyday(header)) header.length = boundary_length(random);
  if (change == kLinks) change_links(header, random);
  if (change == kSeed) header.seed = random.next();

  credit_ = std::min(credit_ + kValuesEarnedByRecipe, kValuesEarnedByRecipe * 1000);
  if (row_length(header) > kFreeRecipeLength && credit_ < 0)
    header.length = random.between(1, kFreeRecipeLength);
  // Half of what is spent on long rows goes to the lengths that the subject itself looks for.
  const std::span<const std::uint32_t> compared = tools.compared_lengths;
  if (row_length(header) > kFreeRecipeLength && !compared.empty() && random.one_in(2))
    header.length = compared[random.below(compared.size())] + random.pick({0, 0, 0, 1, -1});
  if (row_length(header) > kFreeRecipeLength) credit_ -= row_length(header);
  // Costly structures are rich in coverage, and would otherwise take over the campaign.
  if (random.one_in(2)) header.structure = static_cast<std::uint8_t>(random.next());
  std::memcpy(child.data(), &header, sizeof header);
  return child;
}

}  // namespace nucert::harness::fuzz
