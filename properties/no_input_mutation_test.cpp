// No input mutation: after a call, the caller's logits and draws hold the same bits as before. So
// the same buffers give the reference's answer again.
#include <algorithm>

#include "properties/testing/check.h"
#include "properties/testing/production.h"
#include "reference/exact.h"

namespace nucert::property_test {
namespace {

// It is handed the caller's own buffers, as a C function or a const_cast would have them.
using Call = std::function<Id(Step& buffers)>;

// Comparing values would miss a -0.0 that became 0.0.
bool same_bits(std::span<const double> left, std::span<const double> right) {
  return std::ranges::equal(std::as_bytes(left), std::as_bytes(right));
}

auto leaves_its_inputs_alone(const Call& call) {
  return [call](const Step& original) {
    Step buffers = original;
    reference::ExactStep exact(original.logits, {.top_p = original.top_p});
    for (int repeat = 0; repeat < 2; ++repeat) {
      const Id token = call(buffers);
      RC_ASSERT(same_bits(buffers.logits, original.logits));
      RC_ASSERT(same_bits({&buffers.draw, 1}, {&original.draw, 1}));
      RC_ASSERT(token == exact.sample(original.draw));
    }

    // These are the rows that sorting or masking in place would change.
    RC_CLASSIFY(!std::ranges::is_sorted(original.logits, std::greater()), "an unsorted row");
    RC_CLASSIFY(exact.scan().size() < exact.ranking().size(), "tokens to mask");
  };
}

// Every entry point that reads the caller's row in place.
Id production_calls(Step& buffers) {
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
  return token;
}

TEST(NoInputMutation, HoldsForTheSampler) {
  EXPECT_TRUE(holds(steps(), leaves_its_inputs_alone(production_calls),
                    {"an unsorted row", "tokens to mask"}));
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
    const Id token = production_calls(buffers);
    Sampler().filter(buffers.logits, {.top_p = buffers.top_p}, buffers.logits.data());
    return token;
  };
  const std::optional<Step> found = counterexample(steps(), leaves_its_inputs_alone(faulty));
  ASSERT_TRUE(found);
  EXPECT_LE(found->logits.size(), 3U) << *found;
}

}  // namespace
}  // namespace nucert::property_test
