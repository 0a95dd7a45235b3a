// The presence penalty is subtracted once from the logit of each token in the history.
#include <cmath>

#include "src/edited_logits.h"
#include "src/links/link.h"
#include "src/validate.h"

namespace nucert::detail {
namespace {
namespace presence_penalty {

void validate(const Chain& chain) {
  require(std::isfinite(chain.presence_penalty), "presence_penalty", "finite",
          chain.presence_penalty);
}

bool is_on(const Chain& chain) { return chain.presence_penalty != 0; }

void edit(const Chain& chain, EditedLogits& logits) {
  logits.edit_history(chain.history.presence_penalty, kPresencePenalty.name,
                      [penalty = chain.presence_penalty](double logit, double /*count*/) {
                        return logit - penalty;
                      });
}

}  // namespace presence_penalty
}  // namespace

const LinkDefinition kPresencePenalty = {"presence_penalty", presence_penalty::validate,
                                         presence_penalty::is_on, presence_penalty::edit};

}  // namespace nucert::detail
