// The three penalties, for the generators. The judge's tolerance for every edit is in
// ranked_row.cpp.
#include <algorithm>

#include "harness/generate/aim.h"
#include "harness/links/links.h"

namespace nucert::harness {
namespace {

// A history that repeats likely tokens, splits them between the prompt and the output, and puts
// one of them on each side of the window's edge. The penalties share it.
void aim_history(const LinkAim& aim) {
  Settings& settings = aim.settings;
  if (!settings.prompt_tokens.empty() || !settings.output_tokens.empty()) return;
  Random& random = aim.random;
  std::vector<Id> leaders = aim.leaders();
  const auto length = static_cast<Id>(aim.row.size());
  const auto any = [&] { return static_cast<Id>(random.below(aim.row.size())); };
  // Filler is one unlikely token, so that it does not penalise the whole of a short row.
  const Id filler =
      static_cast<Id>(std::min_element(aim.row.begin(), aim.row.end()) - aim.row.begin());
  const auto some = [&](std::size_t most) {
    std::vector<Id> tokens;
    for (std::size_t left = random.below(most + 1); left > 0; --left) {
      const Id token = random.pick<Id>({leaders.front(), random.pick(leaders), random.pick(leaders),
                                        any(), random.pick<Id>({0, length - 1})});
      tokens.insert(tokens.end(), random.pick<std::size_t>({1, 1, 1, 2, 3}), token);
    }
    random.shuffle(tokens);
    return tokens;
  };
  std::vector<Id> history = some(4);
  history.push_back(random.pick(leaders));
  std::size_t prompt = random.below(history.size() + 1);

  const auto window = static_cast<std::size_t>(settings.history.window);
  // Longer than the windows that engines use by default, and than a count of 8 bits.
  const std::size_t unlimited = random.pick<std::size_t>({24, 70, 300, 1100});
  constexpr std::size_t kLongestWindow = 1 << 16;
  if (window > 0 && window <= kLongestWindow && random.one_in(2)) {
    random.shuffle(leaders);
    history.push_back(leaders.front());
    history.push_back(leaders.back());
    history.insert(history.end(), window - 1, filler);
    if (random.one_in(2)) prompt = random.below(history.size() + 1);
  } else if (window == 0 && random.one_in(6)) {
    const Id repeated = random.one_in(2) ? random.pick(leaders) : filler;
    for (std::size_t left = unlimited; left > 0; --left)
      history.push_back(aim.row.size() > 4 * unlimited ? any() : repeated);
  }
  if (aim.form.terms->has(Feature::kValidation) && random.one_in(8))
    history.push_back(random.pick<Id>({-1, length, length + leaders.front()}));
  settings.prompt_tokens.assign(history.data(), history.data() + prompt);
  settings.output_tokens.assign(history.data() + prompt, history.data() + history.size());
}

template <Link kLink>
void aim_subtracted(const LinkAim& aim) {
  Random& random = aim.random;
  aim.set(kLink, random.pick({0.1, 0.25, 0.5, 0.5, 1.0, 1.0, 1.5, 2.0, -0.5, -2.0,
                              random.uniform(-2, 2), random.log_uniform(0.003, 0.1)}));
  aim_history(aim);
  // At a usual penalty, a token that came hundreds of times is out however they are counted.
  const auto produced = static_cast<double>(aim.settings.output_tokens.size());
  if (kLink == Link::kFrequencyPenalty && produced > 64 && !random.one_in(4))
    aim.set(kLink, random.sign() * random.uniform(1, 3) / produced);
}

}  // namespace

LinkTraits repetition_penalty_traits() {
  return {.feature = Feature::kRepetitionPenalty,
          .help = "Default 1, off",
          .simpler = {2, 0.5},
          .aim = [](const LinkAim& aim) {
            aim.set(Link::kRepetitionPenalty,
                    aim.random.pick({1.05, 1.1, 1.2, 1.3, 1.5, 2.0, 2.0, 0.5, 0.8,
                                     aim.random.log_uniform(0.3, 4)}));
            aim_history(aim);
          }};
}

LinkTraits presence_penalty_traits() {
  return {.feature = Feature::kPresencePenalty,
          .help = "Default 0, off",
          .simpler = {1, 2, -1},
          .aim = aim_subtracted<Link::kPresencePenalty>};
}

LinkTraits frequency_penalty_traits() {
  return {.feature = Feature::kFrequencyPenalty,
          .help = "Default 0, off",
          .simpler = {1, 2, -1},
          .aim = aim_subtracted<Link::kFrequencyPenalty>};
}

}  // namespace nucert::harness
