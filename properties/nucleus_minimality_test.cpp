// Nucleus minimality: the nucleus is the shortest non-empty prefix of the ranking whose cumulative
// probability reaches top_p. A top_p of 1 keeps every token that is not masked.
#include <algorithm>
#include <cmath>

#include "properties/testing/check.h"
#include "properties/testing/production.h"
#include "reference/exact.h"

namespace nucert::property_test {
namespace {

auto nucleus_is_minimal(const Filter& filter) {
  return [filter](const Step& step) {
    reference::ExactStep exact(step.logits, {});
    const std::vector<Id>& ranking = exact.ranking();
    const auto mass_of_first = [&](std::size_t count) { return exact.rank_cumulative(count - 1); };
    std::vector<Id> kept = filter(step);

    // It is a non-empty prefix. Which of two equal tokens stays is left to tie-break order.
    RC_ASSERT(!kept.empty() && kept.size() <= ranking.size());
    std::ranges::sort(kept, std::greater(), [&](Id id) { return step.logits.at(id); });
    for (std::size_t place = 0; place < kept.size(); ++place)
      RC_ASSERT(step.logits[kept[place]] == step.logits[ranking[place]]);

    // It reaches top_p, and would not with one token fewer.
    RC_ASSERT(mass_of_first(kept.size()) >= step.top_p);
    if (step.top_p == 1) {
      RC_ASSERT(kept.size() == ranking.size());
    } else if (kept.size() > 1) {
      RC_ASSERT(mass_of_first(kept.size() - 1) < step.top_p);
    }

    RC_CLASSIFY(step.top_p < 1 && mass_of_first(kept.size()) == step.top_p, "top_p met exactly");
    RC_CLASSIFY(kept.size() > 1 && mass_of_first(kept.size() - 1) == std::nextafter(step.top_p, 0),
                "top_p missed by an ulp");
    RC_CLASSIFY(step.top_p == 1, "a top_p of 1");
  };
}

TEST(NucleusMinimality, HoldsForTheSampler) {
  EXPECT_TRUE(holds(steps(), nucleus_is_minimal(production_filter),
                    {"top_p met exactly", "top_p missed by an ulp", "a top_p of 1"}));
}

TEST(NucleusMinimality, FailsWhenTheSumMustExceedTopP) {
  const Filter faulty = [](Step step) {
    step.top_p = std::nextafter(step.top_p, 1);
    return production_filter(step);
  };
  const std::optional<Step> found = counterexample(steps(), nucleus_is_minimal(faulty));
  ASSERT_TRUE(found);
  EXPECT_LE(found->logits.size(), 3U) << *found;
}

TEST(NucleusMinimality, FailsWhenTheCrossingTokenIsDropped) {
  const Filter faulty = [](const Step& step) {
    std::vector<Id> kept = production_filter(step);
    if (kept.size() > 1)
      kept.erase(std::ranges::min_element(kept, {}, [&](Id id) { return step.logits[id]; }));
    return kept;
  };
  const std::optional<Step> found = counterexample(steps(), nucleus_is_minimal(faulty));
  ASSERT_TRUE(found);
  EXPECT_LE(found->logits.size(), 3U) << *found;
}

}  // namespace
}  // namespace nucert::property_test
