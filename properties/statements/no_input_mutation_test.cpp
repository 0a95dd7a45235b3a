#include <algorithm>

#include "nucert/properties.h"
#include "properties/statements/production.h"
#include "properties/statements/ranked.h"

namespace nucert::property {
namespace {

// Every entry point that reads the caller's row in place.
void production_calls(Step& buffers) {
  Sampler sampler;
  const Settings settings{.top_p = buffers.top_p};
  const RowView row = buffers.logits;
  Logits filtered(row.size());
  sampler.nucleus(row, settings);
  sampler.filter(row, settings, filtered.data());
  sampler.sample_in_detail(row, settings, buffers.draw);
  sampler.generate({&row, 1}, {&buffers.draw, 1}, settings, -1, 1);
  Token token = -1;
  sampler.sample(row, settings, {&buffers.draw, 1}, {&token, 1});
  RC_ASSERT(token ==
            reference::ExactStep(buffers.logits, {.top_p = buffers.top_p}).sample(buffers.draw));
}

TEST(NoInputMutation, HoldsForTheSampler) {
  EXPECT_TRUE(holds(no_input_mutation(production_calls)));
}

TEST(NoInputMutation, HoldsForTheLoop) {
  const auto statement = [](const Generation& original) {
    const Generation buffers = original;  // NOLINT(performance-unnecessary-copy-initialization)
    const std::vector<Id> tokens = production_loop(buffers);
    RC_ASSERT(std::ranges::equal(buffers.step_logits, original.step_logits, same_bits));
    RC_ASSERT(same_bits(buffers.draws, original.draws));
    RC_CLASSIFY(tokens.size() > 1, "several steps");
  };
  EXPECT_TRUE(holds(generations(), statement, {"several steps"}));
}

TEST(NoInputMutation, FailsWhenTheRowIsMaskedInPlace) {
  const Call faulty = [](Step& buffers) {
    Sampler().filter(buffers.logits, {.top_p = buffers.top_p}, buffers.logits.data());
  };
  const std::optional<Step> found = counterexample(no_input_mutation(faulty));
  ASSERT_TRUE(found);
  EXPECT_LE(found->logits.size(), 3U) << *found;
}

}  // namespace
}  // namespace nucert::property
