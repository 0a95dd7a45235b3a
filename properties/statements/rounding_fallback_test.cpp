#include "nucert/properties.h"
#include "properties/statements/production.h"

#include "reference/plain.h"

namespace nucert::property {
namespace {

using reference::PlainStep;

template <class Real>
Id plain_draw(const Step& step) {
  return PlainStep<Real>(step.logits, {.top_p = step.top_p}).sample(step.draw);
}

// A row has at most 3,100 tokens, and each may cost a rounding in each of two sums.
constexpr Arithmetic kFloat32 = {Precision::kFloat, 6200 * 0x1p-24};
constexpr Arithmetic kFloat64 = {Precision::kDouble, 6200 * 0x1p-53};

TEST(RoundingFallback, HoldsForPlainFloat32) {
  EXPECT_TRUE(holds(rounding_fallback(plain_draw<float>, kFloat32)));
}

TEST(RoundingFallback, HoldsForPlainFloat64) {
  EXPECT_TRUE(holds(rounding_fallback(plain_draw<double>, kFloat64)));
}

TEST(RoundingFallback, HoldsForTheSampler) {
  EXPECT_TRUE(holds(rounding_fallback([](const Step& step) -> Id {
    return Sampler().sample(step.logits, {.top_p = step.top_p}, step.draw);
  })));
}

TEST(RoundingFallback, FailsWhenItTakesAnotherToken) {
  for (const bool last_of_row : {true, false}) {
    const Draw faulty = [=](const Step& step) -> Id {
      const PlainStep<double> plain(step.logits, {.top_p = step.top_p});
      if (!plain.falls_back(step.draw)) return plain.sample(step.draw);
      return last_of_row ? std::ssize(step.logits) - 1 : plain.nucleus().front();
    };
    const std::optional<Step> found = counterexample(rounding_fallback(faulty, kFloat64));
    ASSERT_TRUE(found);
    EXPECT_LE(found->logits.size(), 8U) << *found;
  }
}

}  // namespace
}  // namespace nucert::property
