#include <algorithm>
#include <cmath>

#include "nucert/properties.h"
#include "properties/statements/production.h"

namespace nucert::property {
namespace {

TEST(NucleusMinimality, HoldsForTheSampler) {
  EXPECT_TRUE(holds(nucleus_minimality(production_filter)));
}

TEST(NucleusMinimality, FailsWhenTheSumMustExceedTopP) {
  const Filter faulty = [](Step step) {
    step.top_p = std::nextafter(step.top_p, 1);
    return production_filter(step);
  };
  const std::optional<Step> found = counterexample(nucleus_minimality(faulty));
  ASSERT_TRUE(found);
  EXPECT_LE(found->logits.size(), 3U) << *found;
}

TEST(NucleusMinimality, FailsWhenTheCrossingTokenIsDropped) {
  const Filter faulty = [](const Step& step) {
    std::vector<Id> kept = production_filter(step);
    if (kept.size() > 1)
      kept.erase(std::ranges::min_element(kept, {}, [&](Id id) { return step.logits[id]; }));
    return kept;
  };
  const std::optional<Step> found = counterexample(nucleus_minimality(faulty));
  ASSERT_TRUE(found);
  EXPECT_LE(found->logits.size(), 3U) << *found;
  EXPECT_FALSE(holds(nucleus_minimality(faulty, {Precision::kFloat, 1e-3})));
}

}  // namespace
}  // namespace nucert::property
