// The repetition penalty divides the positive logits of the history, and multiplies the others.
#include <cmath>

#include "src/edited_logits.h"
#include "src/links/link.h"
#include "src/validate.h"

namespace nucert::detail {
namespace {

void validate(const Chain& chain) {
  require(chain.repetition_penalty > 0 && std::isfinite(chain.repetition_penalty),
          "repetition_penalty", "finite and above 0", chain.repetition_penalty);
}

bool is_on(const Chain& chain) { return chain.repetition_penalty != 1; }

void edit(const Chain& chain, EditedLogits& logits) {
  logits.edit_history(chain.history.repetition_penalty, kRepetitionPenalty.name,
                      [penalty = chain.repetition_penalty](double logit, double /*count*/) {
                        return logit > 0 ? logit / penalty : logit * penalty;
                      });
}

}  // namespace

const LinkDefinition kRepetitionPenalty = {"repetition_penalty", validate, is_on, edit};

}  // namespace nucert::detail
