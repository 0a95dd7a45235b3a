// How much a mistake matters on real rows at everyday settings.
#pragma once

#include <cstdint>

namespace nucert::harness {

struct Impact {
  std::uint64_t rows = 0;     // That were tried. With none, it was not measured.
  std::uint64_t showing = 0;  // Those on which it changes the answer.
  // The total variation distance from the right distribution, over the rows that show it.
  double mean_moved = 0;
  double most_moved = 0;
  bool any_row = false;  // It does not depend on the row, so none was tried.
};

}  // namespace nucert::harness
