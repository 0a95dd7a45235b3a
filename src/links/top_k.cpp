// Top-k keeps the first k tokens of the ranking.
#include <string>

#include "src/links/link.h"
#include "src/stages.h"

namespace nucert::detail {
namespace {
namespace top_k {

void validate(const Chain& chain) {
  if (chain.top_k < 0)
    throw InvalidInput("top_k must be at least 0, but is " + std::to_string(chain.top_k));
}

bool is_on(const Chain& chain) { return chain.top_k > 0; }

template <class T>
Finding<T> cut(const Chain& chain, const Candidates<T>& candidates, Stages& stages) {
  const auto count = static_cast<std::size_t>(chain.top_k);
  if (count >= candidates.keys.size()) return {{.key = candidates.mask()}};
  return stages.kth(candidates, count);
}

}  // namespace top_k
}  // namespace

const LinkDefinition kTopK = {"top_k", top_k::validate,   top_k::is_on,
                              nullptr, top_k::cut<float>, top_k::cut<double>};

}  // namespace nucert::detail
