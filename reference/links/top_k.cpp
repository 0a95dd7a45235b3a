// Keeps the first k tokens of the ranking.
#include "reference/links/link.h"

namespace nucert::reference {

const LinkRule kTopKRule = {
    .name = "top_k",
    .off = 0,
    .value = member_value<&Settings::top_k>,
    .set = set_member<&Settings::top_k>,
    .refusal =
        [](const Settings& settings) { return settings.top_k >= 0 ? nullptr : "is negative"; },
    .keep =
        [](const Settings& settings, Kept& kept) {
          return std::min(kept.size(), static_cast<std::size_t>(settings.top_k));
        }};

}  // namespace nucert::reference
