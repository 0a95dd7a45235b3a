#include <nucert/properties.h>

#include "my_top_p.h"

using namespace nucert::property;

std::vector<Id> kept(const Step& step) {
  const auto ids =
      my_top_p({step.logits.begin(), step.logits.end()}, static_cast<float>(step.top_p));
  return {ids.begin(), ids.end()};
}

TEST(MyOwn, KeepsNoFewerAtAHigherTopP) {
  EXPECT_TRUE(holds(steps(Precision::kFloat), [](const Step& step) {
    RC_ASSERT(kept(step).size() <= kept({step.logits, (step.top_p + 1) / 2, 0}).size());
  }));
}

TEST(MyOwn, IsMinimalAndBreaksTiesByLowestId) {
  EXPECT_TRUE(holds(nucleus_minimality(kept, {Precision::kFloat, /*tolerance=*/4e-4})));
  EXPECT_TRUE(holds(tie_break_order(kept, {Precision::kFloat})));
}
