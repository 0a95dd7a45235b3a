#include "harness/deviations/experiment.h"

namespace nucert::harness::diagnose {

Pair::Pair(const Prober& prober, double gap) : logits{0, -gap} {
  share = Ranking(as_asked({prober.question({.logits = logits})}, prober.terms())).cut_weights[0];
}

Probe Pair::at(const Prober& prober, double point, bool by_draw) const {
  // The second token has over a quarter of the mass, so it stays away once in a million tries.
  constexpr std::size_t kTokens = 48;
  Probe probe{.logits = logits,
              .settings = {.top_p = by_draw ? prober.form().widest_top_p() : point},
              .tokens = kTokens};
  if (by_draw) probe.draws = {point};
  return probe;
}

std::optional<Range> Pair::flip(Prober& prober, Range range, double width, bool by_draw) const {
  return bisect(range, width, [&](double point) -> std::optional<bool> {
    const std::optional<std::size_t> depth = prober.depth(at(prober, point, by_draw));
    return depth ? std::optional(*depth == 2) : std::nullopt;
  });
}

Experiment::Result Experiment::run(const Probe& probe) {
  std::optional<Probed> probed = prober.ask(probe);
  if (!probed) return Result::kNotAsked;
  last_ = std::move(probed->answer);
  if (known_.allows(last_)) return Result::kRight;
  if (!suspected_.allows(last_)) return Result::kRefutes;
  examples.push_back(std::move(probed->sent));
  return Result::kShows;
}

bool Experiment::last_kept_just(std::size_t size) const {
  Answer answer = last_;
  Settings& settings = answer.request.settings;
  settings.top_p = 1;
  settings.min_p = 0;
  settings.top_k = static_cast<Id>(size);
  if (!settings.chain.has(Link::kTopK)) settings.chain.add(Link::kTopK);
  return known_.allows(answer);
}

}  // namespace nucert::harness::diagnose
