// Nucleus minimality: the nucleus is the shortest non-empty prefix of the ranking whose cumulative
// probability reaches top_p. A top_p of 1 keeps every token that is not masked.
#include <algorithm>
#include <cmath>

#include "nucert/properties.h"
#include "properties/statements/ranked.h"

namespace nucert::property {

Statement<Step> nucleus_minimality(const Filter& filter, Arithmetic arithmetic) {
  const auto claim = [filter, tolerance = arithmetic.tolerance](const Step& step) {
    Ranked row(step.logits, tolerance);
    std::vector<Id> kept = filter(step);
    // To list a masked token is harmless, but to list one twice is not.
    std::ranges::sort(kept);
    RC_ASSERT(std::ranges::adjacent_find(kept) == kept.end());
    std::erase_if(kept, [&](Id id) { return tolerance > 0 && std::isinf(step.logits.at(id)); });

    // It is a non-empty prefix. Which of two equal tokens stays is left to tie-break order.
    RC_ASSERT(!kept.empty() && kept.size() <= row.ids().size());
    std::ranges::sort(kept, std::greater(), [&](Id id) { return step.logits.at(id); });
    for (std::size_t place = 0; place < kept.size(); ++place)
      RC_ASSERT(row.alike(kept[place], row.ids()[place]));

    // It reaches top_p, and would not with one token fewer.
    RC_ASSERT(row.mass_of_first(kept.size()) >= step.top_p - tolerance);
    if (step.top_p == 1) {
      RC_ASSERT(tolerance > 0 || kept.size() == row.ids().size());
    } else if (kept.size() > 1) {
      RC_ASSERT(row.mass_of_first(kept.size() - 1) < step.top_p + tolerance);
    }

    const auto weighs = [&](std::size_t count, double mass) {
      return count > 0 && step.top_p < 1 && std::abs(row.mass_of_first(count) - mass) <= tolerance;
    };
    RC_CLASSIFY(weighs(kept.size(), step.top_p), "top_p just met");
    RC_CLASSIFY(weighs(kept.size() - 1, std::nextafter(step.top_p, 0)), "top_p just missed");
    RC_CLASSIFY(step.top_p == 1, "a top_p of 1");
  };
  return {
      steps(arithmetic.precision), claim, {"top_p just met", "top_p just missed", "a top_p of 1"}};
}

}  // namespace nucert::property
