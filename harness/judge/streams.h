// The statistical checks, on runs of tokens that should be independent draws from one nucleus.
#pragma once

#include <span>
#include <vector>

#include "harness/judge/assessment.h"

namespace nucert::harness {

// Shorter streams cannot fail a test, except by a token that is next to impossible.
inline constexpr std::size_t kLeastDraws = 16;

struct Stream {
  const Case* request;
  std::span<const Id> tokens;  // All of them in an allowed nucleus.
  std::size_t case_index;
  bool in_batch;
};

// Whether the request asks for independent tokens from a single row.
bool asks_for_stream(const Case& request);

void check_streams(std::span<const Stream> streams, const Terms& terms, Assessment& assessment);

}  // namespace nucert::harness
