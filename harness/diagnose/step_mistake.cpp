#include "harness/diagnose/step_mistake.h"

#include <algorithm>
#include <utility>

#include "harness/links/links.h"

namespace nucert::harness::diagnose {

Theory Theory::with(StepMistake mistake) const {
  Theory more = *this;
  const auto later =
      std::find_if(more.mistakes_.begin(), more.mistakes_.end(),
                   [&](const StepMistake& known) { return known.stage > mistake.stage; });
  more.mistakes_.insert(later, std::move(mistake));
  return more;
}

Variants Theory::variants(const Answer& answer) const {
  Variants variants = {as_asked(answer, *terms_)};
  for (const StepMistake& mistake : mistakes_) {
    for (Variant& variant : std::exchange(variants, {})) {
      const bool applies =
          variant.outcome == Variant::Outcome::kTokens && variant.labels.empty() &&
          (mistake.links.empty() || links_on(variant.settings).has_any(mistake.links)) &&
          variant.is_valid();
      if (!applies) {
        variants.push_back(std::move(variant));
        continue;
      }
      for (Variant& changed : mistake.change(std::move(variant)))
        variants.push_back(std::move(changed));
    }
  }
  return variants;
}

bool Theory::allows(const Answer& answer) const {
  const Variants all = variants(answer);
  return std::any_of(all.begin(), all.end(),
                     [&](const Variant& variant) { return diagnose::allows(variant, answer); });
}

Pair::Pair(const Prober& prober, double gap) : logits{0, -gap} {
  share = Ranking(as_asked({prober.question({.logits = logits})}, prober.terms())).cut_weights[0];
}

Probe Pair::at(const Prober& prober, double point, bool by_draw) const {
  // The second token has over a quarter of the mass, so it stays away once in a million tries.
  constexpr std::size_t kTokens = 48;
  Probe probe{.logits = logits,
              .settings = {.top_p = by_draw ? prober.widest_top_p() : point},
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
