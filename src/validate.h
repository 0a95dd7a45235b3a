// The contract's input rules. Each function throws InvalidInput.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "src/candidates.h"

namespace nucert::detail {

// Which step of a generation, or which of several draws, a message should name.
using Index = std::optional<std::size_t>;

// For messages.
std::string text(double value);
std::string row_name(Input input, Index step);

[[noreturn]] void refuse(const std::string& argument, const char* rule, double value);
inline void require(bool valid, const char* argument, const char* rule, double value) {
  if (!valid) refuse(argument, rule, value);
}

void validate_chain(const Chain& chain);
// How many of the chain's links come before the point.
std::size_t links_before(LogProbabilityPoint point, const Chain& chain);
void validate_draw(double draw, const char* argument, Index index);
void validate_length(std::size_t length, Input input, Index step);

// may_hold_nan comes from the survey that found row.top.
template <class T>
void validate_values(const Candidates<T>& row, bool may_hold_nan, Index step);

}  // namespace nucert::detail
