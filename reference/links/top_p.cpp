// Keeps the shortest prefix of the ranking whose share of the mass is at least top_p.
#include "reference/links/link.h"

namespace nucert::reference {

const LinkRule kTopPRule = {
    .name = "top_p",
    .off = 1,
    .value = member_value<&Settings::top_p>,
    .set = set_member<&Settings::top_p>,
    .refusal =
        [](const Settings& settings) {
          return settings.top_p > 0 && settings.top_p <= 1 ? nullptr : "is not in (0, 1]";
        },
    .keep =
        [](const Settings& settings, Kept& kept) {
          // The last cumulative value is exactly 1, so it need not be looked at.
          return 1 + first_passing(kept.size() - 1, [&](std::size_t at) {
                   return kept.cumulative(at) >= settings.top_p;
                 });
        }};

}  // namespace nucert::reference
