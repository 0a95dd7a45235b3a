// Rounding fallback: if rounding leaves no cumulative value above the draw, the token is the last
// of the nucleus in the order of the scan. It is never a token outside the nucleus.
//
// Only plain floating point can need this rule. The production sampler's last cumulative value is
// exactly 1, so on the same inputs it must simply give the reference's token.
#include "properties/testing/check.h"
#include "properties/testing/production.h"
#include "reference/exact.h"
#include "reference/plain.h"

namespace nucert::property_test {
namespace {

using reference::PlainStep;

template <class Real>
using Draw = std::function<Id(const PlainStep<Real>&, const Step&)>;

rc::Gen<Step> steps_with_the_last_draw() {
  return rc::gen::map(steps(), [](Step step) {
    step.draw = kLastDraw;
    return step;
  });
}

template <class Real>
auto falls_back_to_the_last_kept_token(const Draw<Real>& draw) {
  return [draw](const Step& step) {
    const PlainStep<Real> plain(step.logits, {.top_p = step.top_p});
    const reference::ExactStep exact(step.logits, {.top_p = step.top_p});
    if (!plain.falls_back(step.draw)) return;

    // Rounding may also have moved the cut, and then the sampler's own nucleus counts.
    const Id token = draw(plain, step);
    RC_ASSERT(token == plain.nucleus().back());
    if (plain.nucleus() == exact.nucleus()) RC_ASSERT(token == exact.scan().back());

    RC_CLASSIFY(token == std::ssize(step.logits) - 1, "a fallback to the row's last token");
    RC_CLASSIFY(token < std::ssize(step.logits) - 1, "a fallback to an earlier token");
  };
}

template <class Real>
testing::AssertionResult holds_for_plain() {
  const Draw<Real> draw = [](const auto& plain, const Step& step) {
    return plain.sample(step.draw);
  };
  return holds(steps_with_the_last_draw(), falls_back_to_the_last_kept_token(draw),
               {"a fallback to the row's last token", "a fallback to an earlier token"});
}

TEST(RoundingFallback, HoldsForPlainFloat32) { EXPECT_TRUE(holds_for_plain<float>()); }
TEST(RoundingFallback, HoldsForPlainFloat64) { EXPECT_TRUE(holds_for_plain<double>()); }

TEST(RoundingFallback, HoldsForTheSampler) {
  const auto statement = [](const Step& step) {
    reference::ExactStep exact(step.logits, {.top_p = step.top_p});
    RC_ASSERT(exact.scan_cumulative(exact.scan().size() - 1) > step.draw);
    RC_ASSERT(Sampler().sample(step.logits, {.top_p = step.top_p}, step.draw) ==
              exact.sample(step.draw));
    RC_CLASSIFY(PlainStep<double>(step.logits, {.top_p = step.top_p}).falls_back(step.draw),
                "a plain sum that falls short");
  };
  EXPECT_TRUE(holds(steps_with_the_last_draw(), statement, {"a plain sum that falls short"}));
}

TEST(RoundingFallback, FailsWhenItTakesTheLastTokenOfTheRow) {
  const Draw<double> faulty = [](const auto& plain, const Step& step) -> Id {
    return plain.falls_back(step.draw) ? std::ssize(step.logits) - 1 : plain.sample(step.draw);
  };
  const std::optional<Step> found =
      counterexample(steps_with_the_last_draw(), falls_back_to_the_last_kept_token(faulty));
  ASSERT_TRUE(found);
  EXPECT_LE(found->logits.size(), 8U) << *found;
}

}  // namespace
}  // namespace nucert::property_test
