// Keeps each token whose probability, divided by the largest, is at least min_p.
#include "reference/links/link.h"

namespace nucert::reference {

const LinkRule kMinPRule = {
    .name = "min_p",
    .off = 0,
    .value = member_value<&Settings::min_p>,
    .set = set_member<&Settings::min_p>,
    .refusal =
        [](const Settings& settings) {
          return settings.min_p >= 0 && settings.min_p <= 1 ? nullptr : "is not in [0, 1]";
        },
    .keep =
        [](const Settings& settings, Kept& kept) {
          return first_passing(kept.size(),
                               [&](std::size_t at) { return kept.ratio(at) < settings.min_p; });
        }};

}  // namespace nucert::reference
