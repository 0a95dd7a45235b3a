// Later links and the draw see the logits divided by the temperature. At 0 only the best stays.
#include "reference/links/link.h"

namespace nucert::reference {

const LinkRule kTemperatureRule = {
    .name = "temperature",
    .off = 1,
    .value = member_value<&Settings::temperature>,
    .set = set_member<&Settings::temperature>,
    .refusal =
        [](const Settings& settings) {
          return std::isfinite(settings.temperature) && settings.temperature >= 0
                     ? nullptr
                     : "is negative or not finite";
        },
    .keep = [](const Settings& settings,
               Kept& kept) { return settings.greedy() ? 1 : kept.size(); }};

}  // namespace nucert::reference
