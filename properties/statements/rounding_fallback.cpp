// Rounding fallback: if rounding leaves no cumulative value above the draw, the token is the last
// of the nucleus in the order of the scan. It is never a token outside the nucleus.
//
// Only plain floating point can need this rule. An exact sampler's last cumulative value is 1, so
// on the same inputs it must simply give the reference's token.
#include <algorithm>
#include <cmath>

#include "nucert/properties.h"
#include "properties/statements/ranked.h"
#include "reference/plain.h"

namespace nucert::property {

Statement<Step> rounding_fallback(const Draw& draw, Arithmetic arithmetic) {
  const bool single = arithmetic.precision == Precision::kFloat;
  const auto with_last_draw = [single](Step step) {
    step.draw = single ? std::nextafter(1.0F, 0.0F) : std::nextafter(1.0, 0.0);
    return step;
  };
  const auto claim = [draw, single, tolerance = arithmetic.tolerance](const Step& step) {
    const Id token = draw(step);
    const reference::Settings settings{.top_p = step.top_p};
    if (tolerance == 0)
      RC_ASSERT(token == reference::ExactStep(step.logits, settings).sample(step.draw));

    // Rounding may also have moved the cut, to anywhere between these.
    Ranked row(step.logits, tolerance);
    const auto size_at = [&](double top_p) {
      const reference::Settings moved{.top_p = std::clamp(top_p, 0x1p-1074, 1.0)};
      return reference::ExactStep(step.logits, moved).scan().size();
    };
    const auto surely_kept = std::span(row.ids()).first(size_at(step.top_p - tolerance));
    const auto perhaps_kept = std::span(row.ids()).first(size_at(step.top_p + tolerance));
    RC_ASSERT(!std::isinf(step.logits.at(token)));
    RC_ASSERT(std::ranges::count(perhaps_kept, token) > 0 || row.alike(token, perhaps_kept.back()));

    // No token that is surely kept, and has any weight to speak of, comes later in the scan.
    for (const Id later : surely_kept) {
      const bool at_the_cut =
          surely_kept.size() < row.ids().size() && row.alike(later, row.ids()[surely_kept.size()]);
      if (tolerance > 0 && later > token && !at_the_cut)
        RC_ASSERT(row.probability(later) <= tolerance);
    }

    const bool short_sum =
        single ? reference::PlainStep<float>(step.logits, settings).falls_back(step.draw)
               : reference::PlainStep<double>(step.logits, settings).falls_back(step.draw);
    const bool keeps_last = std::ranges::count(surely_kept, std::ssize(step.logits) - 1) > 0;
    RC_CLASSIFY(short_sum && keeps_last, "a fallback to the row's last token");
    RC_CLASSIFY(short_sum && !keeps_last, "a fallback to an earlier token");
  };
  return {rc::gen::map(steps(arithmetic.precision), with_last_draw),
          claim,
          {"a fallback to the row's last token", "a fallback to an earlier token"}};
}

}  // namespace nucert::property
