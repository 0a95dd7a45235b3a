// Temperature changes no logit, since a quotient would be rounded. The pipeline hands it to every
// later link, and to the draw, which weigh each token by exp((logit - top) / temperature).
#include <cmath>

#include "src/links/link.h"
#include "src/validate.h"

namespace nucert::detail {
namespace {
namespace temperature {

void validate(const Chain& chain) {
  require(chain.temperature >= 0 && std::isfinite(chain.temperature), "temperature",
          "finite and at least 0", chain.temperature);
}

bool is_on(const Chain& chain) { return chain.temperature != 1 && chain.input == Input::kLogits; }

}  // namespace temperature
}  // namespace

const LinkDefinition kTemperature = {"temperature", temperature::validate, temperature::is_on};

}  // namespace nucert::detail
