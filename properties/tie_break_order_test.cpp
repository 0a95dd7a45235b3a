// Tie-break order: among tokens with equal logits, the smaller ID ranks first. So when the nucleus
// ends inside a tie, the tokens that stay are those with the smallest IDs.
#include <algorithm>

#include "properties/testing/check.h"
#include "properties/testing/production.h"

namespace nucert::property_test {
namespace {

auto ties_go_to_the_smaller_id(const Filter& filter) {
  return [filter](const Step& step) {
    const std::vector<Id> ranking = reference::rank(step.logits, reference::Input::kLogits);
    const std::vector<Id> kept = filter(step);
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
}

TEST(TieBreakOrder, HoldsForTheSampler) {
  EXPECT_TRUE(holds(steps(), ties_go_to_the_smaller_id(production_filter),
                    {"a cut inside a tie", "such a cut in a long row"}));
}

TEST(TieBreakOrder, FailsWhenTiesGoToTheLargerId) {
  const Filter faulty = [](Step step) {
    std::ranges::reverse(step.logits);
    std::vector<Id> kept = production_filter(step);
    for (Id& id : kept) id = std::ssize(step.logits) - 1 - id;
    std::ranges::reverse(kept);
    return kept;
  };
  const std::optional<Step> found = counterexample(steps(), ties_go_to_the_smaller_id(faulty));
  ASSERT_TRUE(found);
  EXPECT_LE(found->logits.size(), 3U) << *found;
}

}  // namespace
}  // namespace nucert::property_test
