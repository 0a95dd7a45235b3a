// No input mutation: after a call, the caller's logits and draws hold the same bits as before.
#include <algorithm>
#include <cmath>

#include "nucert/properties.h"
#include "properties/statements/ranked.h"

namespace nucert::property {

Statement<Step> no_input_mutation(const Call& call, Arithmetic arithmetic) {
  const auto claim = [call](const Step& original) {
    Step buffers = original;
    call(buffers);
    RC_ASSERT(same_bits(buffers.logits, original.logits));
    RC_ASSERT(same_bits({&buffers.draw, 1}, {&original.draw, 1}));

    // These are the rows that sorting or masking in place would change.
    const reference::ExactStep exact(original.logits, {.top_p = original.top_p});
    RC_CLASSIFY(!std::ranges::is_sorted(original.logits, std::greater()), "an unsorted row");
    RC_CLASSIFY(exact.scan().size() < exact.ranking().size(), "tokens to mask");
  };
  return {steps(arithmetic.precision), claim, {"an unsorted row", "tokens to mask"}};
}

}  // namespace nucert::property
