// GMP and MPFR allocate for every temporary, and are not instrumented, so ASan's slow allocator
// guards nothing there. Small blocks are reused instead. Only the judge's thread uses them.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include <gmp.h>

namespace nucert::harness::fuzz {
namespace {

constexpr std::size_t kGrain = 32;
// The most that is kept for one size, so that a long row's numbers go back to the system.
constexpr std::size_t kMostKept = 4096;

struct Shelf {
  std::size_t count;
  std::array<void*, kMostKept> blocks;
};
std::array<Shelf, 40> shelves;

std::size_t grains(std::size_t size) { return size / kGrain + 1; }

void* take(std::size_t size) {
  if (grains(size) < shelves.size() && shelves[grains(size)].count > 0) {
    Shelf& shelf = shelves[grains(size)];
    return shelf.blocks[--shelf.count];
  }
  return std::malloc(grains(size) * kGrain);
}

void give_back(void* block, std::size_t size) {
  if (grains(size) < shelves.size() && shelves[grains(size)].count < kMostKept) {
    Shelf& shelf = shelves[grains(size)];
    shelf.blocks[shelf.count++] = block;
  } else {
    std::free(block);
  }
}

void* resize(void* block, std::size_t old_size, std::size_t size) {
  void* const moved = std::memcpy(take(size), block, std::min(old_size, size));
  give_back(block, old_size);
  return moved;
}

const bool kInstalled = (mp_set_memory_functions(take, resize, give_back), true);

}  // namespace
}  // namespace nucert::harness::fuzz
