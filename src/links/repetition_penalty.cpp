// The repetition penalty divides the positive logits of the history, and multiplies the others.
#include <array>
#include <cmath>

#include "src/edited_logits.h"
#include "src/links/link.h"
#include "src/validate.h"

namespace nucert::detail {
namespace {
namespace repetition_penalty {

void validate(const Chain& chain) {
  require(chain.repetition_penalty > 0 && std::isfinite(chain.repetition_penalty),
          "repetition_penalty", "finite and above 0", chain.repetition_penalty);
}

bool is_on(const Chain& chain) { return chain.repetition_penalty != 1; }

void edit(const Chain& chain, EditedLogits& logits) {
  logits.edit_history(
      chain.history.repetition_penalty, kRepetitionPenalty.name,
      [factors = std::array{1.0, chain.repetition_penalty}](double logit, double /*count*/) {
        // A branch on the sign would be mispredicted. The factor of 1 is exact.
        return logit / factors[logit > 0 ? 1 : 0] * factors[logit > 0 ? 0 : 1];
      });
}

}  // namespace repetition_penalty
}  // namespace

const LinkDefinition kRepetitionPenalty = {"repetition_penalty", repetition_penalty::validate,
                                           repetition_penalty::is_on, repetition_penalty::edit};

}  // namespace nucert::detail
