// Tie-break order: among tokens with equal logits, the smaller ID ranks first. So when the nucleus
// ends inside a tie, the tokens that stay are those with the smallest IDs.
#include <algorithm>
#include <cmath>

#include "nucert/properties.h"
#include "reference/step.h"

namespace nucert::property {

Statement<Step> tie_break_order(const Filter& filter, Arithmetic arithmetic) {
  const auto claim = [filter](const Step& step) {
    const std::vector<Id> ranking = reference::rank(step.logits, reference::Input::kLogits);
    std::vector<Id> kept = filter(step);
    std::ranges::sort(kept);
    const auto is_kept = [&](Id id) { return std::ranges::binary_search(kept, id); };

    for (std::size_t place = 1; place < ranking.size(); ++place) {
      const Id smaller = ranking[place - 1];
      const Id larger = ranking[place];
      if (step.logits[smaller] != step.logits[larger]) continue;
      RC_ASSERT(smaller < larger);
      if (is_kept(larger)) RC_ASSERT(is_kept(smaller));

      const bool splits_the_tie = is_kept(smaller) && !is_kept(larger);
      RC_CLASSIFY(splits_the_tie, "a cut inside a tie");
      // An unstable sort is often stable on a short row, which it sorts by insertion.
      RC_CLASSIFY(splits_the_tie && ranking.size() > 32, "such a cut in a long row");
    }
  };
  return {steps(arithmetic.precision), claim, {"a cut inside a tie", "such a cut in a long row"}};
}

}  // namespace nucert::property
