#include "nucert/properties.h"

namespace nucert::property {
namespace {

TEST(Check, FailsWhenEveryCaseIsDiscarded) {
  EXPECT_FALSE(holds(rc::gen::just(0), [](int) { RC_DISCARD("useless"); }, {}));
}

TEST(Check, FailsWhenNoCaseReachesThePoint) {
  const auto classify = [](const Step& step) { RC_CLASSIFY(step.top_p > 1, "a vast top_p"); };
  EXPECT_TRUE(holds(steps(), classify, {}));
  EXPECT_STREQ(holds(steps(), classify, {"a vast top_p"}).message(),
               "only 0 cases had a vast top_p");
}

TEST(Check, PrintsEveryDigitOfACounterexample) {
  const auto result = holds(rc::gen::just(Step{{0.1, 0}, 0.1 + 0.2, 0.5}),
                            [](const Step&) { RC_FAIL("on purpose"); }, {});
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "logits [0.1, 0], top_p 0.30000000000000004, draw 0.5",
                      result.message());
}

}  // namespace
}  // namespace nucert::property
