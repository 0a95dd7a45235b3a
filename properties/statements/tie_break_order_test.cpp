#include <algorithm>

#include "nucert/properties.h"
#include "properties/statements/production.h"

namespace nucert::property {
namespace {

TEST(TieBreakOrder, HoldsForTheSampler) { EXPECT_TRUE(holds(tie_break_order(production_filter))); }

TEST(TieBreakOrder, FailsWhenTiesGoToTheLargerId) {
  const Filter faulty = [](Step step) {
    std::ranges::reverse(step.logits);
    std::vector<Id> kept = production_filter(step);
    for (Id& id : kept) id = std::ssize(step.logits) - 1 - id;
    std::ranges::reverse(kept);
    return kept;
  };
  const std::optional<Step> found = counterexample(tie_break_order(faulty));
  ASSERT_TRUE(found);
  EXPECT_LE(found->logits.size(), 3U) << *found;
}

}  // namespace
}  // namespace nucert::property
