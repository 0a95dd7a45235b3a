// EOS stop: generation ends with the first EOS token, which is returned. Without one, it goes on
// until the rows, the draws or max_new_tokens run out.
#include <algorithm>

#include "properties/testing/check.h"
#include "properties/testing/production.h"
#include "reference/exact.h"

namespace nucert::property_test {
namespace {

auto stops_at_the_first_eos(const Loop& loop) {
  return [loop](const Generation& given) {
    const std::vector<Id> tokens = loop(given);
    const auto most_steps =
        std::min<std::int64_t>({std::ssize(given.step_logits), std::ssize(given.draws),
                                std::max<std::int64_t>(given.max_new_tokens, 0)});

    // Each token is the reference's for its step, and none comes after EOS.
    RC_ASSERT(std::ssize(tokens) <= most_steps);
    for (std::size_t step = 0; step < tokens.size(); ++step) {
      reference::ExactStep exact(given.step_logits[step], {.top_p = given.top_p});
      RC_ASSERT(tokens[step] == exact.sample(given.draws[step]));
      if (step > 0) RC_ASSERT(tokens[step - 1] != given.eos_token_id);
    }

    // Nothing but EOS ends it early.
    const bool ends_with_eos = !tokens.empty() && tokens.back() == given.eos_token_id;
    const bool ends_early = std::ssize(tokens) < most_steps;
    if (ends_early) RC_ASSERT(ends_with_eos);

    RC_CLASSIFY(ends_early && tokens.size() == 1, "EOS at the first step");
    RC_CLASSIFY(ends_early && tokens.size() > 1, "EOS at a later step");
    RC_CLASSIFY(!ends_with_eos && tokens.size() > 1, "no EOS");
  };
}

TEST(EosStop, HoldsForTheSampler) {
  EXPECT_TRUE(holds(generations(), stops_at_the_first_eos(production_loop),
                    {"EOS at the first step", "EOS at a later step", "no EOS"}));
}

TEST(EosStop, FailsWhenTheLoopRunsPastEos) {
  const Loop faulty = [](Generation given) {
    given.eos_token_id = -1;
    return production_loop(given);
  };
  const auto found = counterexample(generations(), stops_at_the_first_eos(faulty));
  ASSERT_TRUE(found);
  EXPECT_LE(found->draws.size(), 4U) << *found;
}

TEST(EosStop, FailsWhenEosIsLeftOut) {
  const Loop faulty = [](const Generation& given) {
    std::vector<Id> tokens = production_loop(given);
    std::erase(tokens, given.eos_token_id);
    return tokens;
  };
  const auto found = counterexample(generations(), stops_at_the_first_eos(faulty));
  ASSERT_TRUE(found);
  EXPECT_LE(found->draws.size(), 2U) << *found;
}

}  // namespace
}  // namespace nucert::property_test
