// Logit bias, for the generators. The judge's tolerance for every edit is in ranked_row.cpp.
#include <algorithm>
#include <cmath>
#include <map>

#include "harness/generate/aim.h"
#include "harness/links/links.h"

namespace nucert::harness {
namespace {

// Biases that reorder, tie and ban tokens, at the ends of the row and outside it.
void aim(const LinkAim& aim) {
  Random& random = aim.random;
  const Values& row = aim.row;
  const std::vector<Id> leaders = aim.leaders();
  const auto length = static_cast<Id>(row.size());
  const double ban = aim.form.terms->has(Feature::kMasks) ? -INFINITY : -100;
  std::map<Id, double> biases;
  for (std::size_t left = random.between(1, 4); left > 0; --left) {
    const Id token = random.pick<Id>({leaders.front(), random.pick(leaders), random.pick(leaders),
                                      static_cast<Id>(random.below(row.size())), 0, length - 1});
    const double gap = std::isinf(row[token]) ? 1 : row[random.pick(leaders)] - row[token];
    biases[token] = random.pick({gap, gap + random.normal(), gap + 1, 2 * random.normal(),
                                 std::round(8 * random.normal()) / 4, -100.0, ban,
                                 random.pick({100.0, 0.0, -1.0, 5.0})});
  }
  // Servers ban, or boost, whole ranges of IDs.
  if (row.size() >= 64 && random.one_in(2)) {
    const std::size_t count = random.between(8, std::min<std::size_t>(row.size() / 2, 400));
    const auto first = static_cast<Id>(random.below(row.size() - count));
    const double bias = random.pick({-100.0, -100.0, -100.0, ban, 10.0});
    for (Id token = first; token < first + static_cast<Id>(count); ++token) biases[token] = bias;
  }
  // A subject that checks its input has promised to ignore these.
  if (aim.form.terms->has(Feature::kValidation) && random.one_in(8))
    biases[random.pick<Id>({-1, length, length + leaders.back()})] = 7;
  aim.settings.logit_bias.clear();
  for (const auto& [token, bias] : biases)
    aim.settings.logit_bias.push_back({token, round_to(aim.form.arithmetic(), bias)});
  random.shuffle(aim.settings.logit_bias);
}

}  // namespace

LinkTraits logit_bias_traits() {
  return {.feature = Feature::kLogitBias,
          .type = LinkTraits::Type::kList,
          .help = "Add a bias to a token's logit; -inf masks it",
          .simpler = {1, -1, 2, -2, -100},
          .aim = aim};
}

}  // namespace nucert::harness
