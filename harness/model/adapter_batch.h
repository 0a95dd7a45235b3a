// An adapter may put a request's row in a batch of its own making, to get many tokens from a call.
// Its reply then says so, and a finding repeats that. The words are kept in Reply::why.
#pragma once

#include "harness/model/case.h"

namespace nucert::harness {

inline constexpr std::string_view kAdapterBatch = "the adapter put the row in a batch of ";

inline void note_adapter_batch(Reply& reply, const std::string& batch) {
  reply.why += (reply.why.empty() ? "" : "; ") + std::string(kAdapterBatch) + batch;
}

inline bool was_batched_by_adapter(const Reply& reply) {
  return reply.why.find(kAdapterBatch) != std::string::npos;
}

}  // namespace nucert::harness
