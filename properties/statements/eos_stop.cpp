// EOS stop: generation ends with the first EOS token, which is returned. Without one, it goes on
// until the rows, the draws or max_new_tokens run out.
#include <algorithm>
#include <cmath>

#include "nucert/properties.h"
#include "reference/exact.h"

namespace nucert::property {

Statement<Generation> eos_stop(const Loop& loop, Arithmetic arithmetic) {
  const auto claim = [loop, arithmetic](const Generation& given) {
    const std::vector<Id> tokens = loop(given);
    const auto most_steps =
        std::min<std::int64_t>({std::ssize(given.step_logits), std::ssize(given.draws),
                                std::max<std::int64_t>(given.max_new_tokens, 0)});

    // Each token is the reference's for its step, if nothing may round, and none comes after EOS.
    RC_ASSERT(std::ssize(tokens) <= most_steps);
    for (std::size_t step = 0; step < tokens.size(); ++step) {
      reference::ExactStep exact(given.step_logits[step], {.top_p = given.top_p});
      if (arithmetic.tolerance == 0) RC_ASSERT(tokens[step] == exact.sample(given.draws[step]));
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
  return {generations(arithmetic.precision),
          claim,
          {"EOS at the first step", "EOS at a later step", "no EOS"}};
}

}  // namespace nucert::property
