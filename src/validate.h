// The contract's input rules. Each function throws InvalidInput.
#pragma once

#include <cstddef>
#include <optional>

#include "src/candidates.h"

namespace nucert::detail {

// Which step of a generation, or which of several draws, a message should name.
using Index = std::optional<std::size_t>;

void validate_settings(const Settings& settings);
void validate_draw(double draw, const char* argument, Index index);
void validate_length(std::size_t length, Input input, Index step);

// may_hold_nan comes from the survey that found row.top.
template <class T>
void validate_values(const Candidates<T>& row, bool may_hold_nan, Index step);

}  // namespace nucert::detail
