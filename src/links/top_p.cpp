// Top-p keeps the shortest prefix of the ranking whose rounded cumulative probability reaches it.
#include "src/links/link.h"
#include "src/stages.h"
#include "src/validate.h"

namespace nucert::detail {
namespace {
namespace top_p {

void validate(const Chain& chain) {
  require(chain.top_p > 0 && chain.top_p <= 1, "top_p", "above 0 and at most 1", chain.top_p);
}

// A top_p of 1 keeps everything, even if an earlier cumulative value rounds to 1.
bool is_on(const Chain& chain) { return chain.top_p < 1; }

template <class T>
Finding<T> cut(const Chain& chain, const Candidates<T>& candidates, Stages& stages) {
  return stages.answer(candidates, {Scan::kRank, chain.top_p});
}

}  // namespace top_p
}  // namespace

const LinkDefinition kTopP = {"top_p", top_p::validate,   top_p::is_on,
                              nullptr, top_p::cut<float>, top_p::cut<double>};

}  // namespace nucert::detail
