// The frequency penalty is subtracted once for each time that a token is in the history.
// The product is rounded before the subtraction, so the build forbids fusing them.
#include <cmath>

#include "src/edited_logits.h"
#include "src/links/link.h"
#include "src/validate.h"

namespace nucert::detail {
namespace {
namespace frequency_penalty {

void validate(const Chain& chain) {
  require(std::isfinite(chain.frequency_penalty), "frequency_penalty", "finite",
          chain.frequency_penalty);
}

bool is_on(const Chain& chain) { return chain.frequency_penalty != 0; }

void edit(const Chain& chain, EditedLogits& logits) {
  logits.edit_history(chain.history.frequency_penalty, kFrequencyPenalty.name,
                      [penalty = chain.frequency_penalty](double logit, double count) {
                        return logit - penalty * count;
                      });
}

}  // namespace frequency_penalty
}  // namespace

const LinkDefinition kFrequencyPenalty = {"frequency_penalty", frequency_penalty::validate,
                                          frequency_penalty::is_on, frequency_penalty::edit};

}  // namespace nucert::detail
