#include <algorithm>

#include "nucert/properties.h"
#include "properties/statements/production.h"

namespace nucert::property {
namespace {

TEST(EosStop, HoldsForTheSampler) { EXPECT_TRUE(holds(eos_stop(production_loop))); }

TEST(EosStop, FailsWhenTheLoopRunsPastEos) {
  const Loop faulty = [](Generation given) {
    given.eos_token_id = -1;
    return production_loop(given);
  };
  const auto found = counterexample(eos_stop(faulty));
  ASSERT_TRUE(found);
  EXPECT_LE(found->draws.size(), 4U) << *found;
}

TEST(EosStop, FailsWhenEosIsLeftOut) {
  const Loop faulty = [](const Generation& given) {
    std::vector<Id> tokens = production_loop(given);
    std::erase(tokens, given.eos_token_id);
    return tokens;
  };
  const auto found = counterexample(eos_stop(faulty));
  ASSERT_TRUE(found);
  EXPECT_LE(found->draws.size(), 2U) << *found;
}

}  // namespace
}  // namespace nucert::property
