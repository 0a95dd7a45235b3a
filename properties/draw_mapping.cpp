// How a draw maps to a token of the nucleus: its scale, and the order of the scan.
#include "properties/definitions.h"

namespace nucert::harness {

namespace {

Scan other_than(Scan scan) { return scan == Scan::kId ? Scan::kRank : Scan::kId; }

bool judges_draws(const Pass& pass) {
  return pass.check == Check::kStep && pass.step->seen.kind == Observation::Kind::kDraws &&
         pass.step->sizes.least > 1;
}

// The share of the row's mass that a nucleus of this size holds.
Mass share_kept(const StepJudge& judge, std::size_t size) {
  const Weighed& weighed = *judge.readings().front().basis().for_draw;
  return weighed.sums[size] / weighed.sums.back();
}

bool fits_without_renormalising(const Miss& miss) {
  if (miss.check != Check::kStep) return false;
  const FailedStep& step = *miss.step;
  if (step.seen.kind != Observation::Kind::kDraws || step.within_rounding ||
      step.failing_draws().empty())
    return false;
  const Reading& reading = step.judge.readings().front();
  const Mass kept = share_kept(step.judge, reading.sizes().least);
  Values scaled;
  std::vector<Id> tokens;
  for (std::size_t i = 0; i < step.draws.size(); ++i) {
    if (step.draws[i] >= kept) continue;
    scaled.push_back(static_cast<double>(step.draws[i] / kept));
    tokens.push_back(step.tokens[i]);
  }
  return kept < 1 && reading.fit_draws(scaled, tokens, false).allowed;
}

}  // namespace

PropertyRules renormalisation() {
  return {.id = Property::kRenormalisation,
          .kind = PropertyKind::kLaw,
          .statement = "The draw is compared with probabilities that are rescaled to the nucleus.",
          .specificity = 5,
          .least_cases = kLeastExposingCases,
          .needs = [](Needs& needs) { needs.mapped_draws().link(Link::kTopP).tokens(3); },
          .tested_by =
              [](const Pass& pass) {
                if (!judges_draws(pass)) return false;
                PassedStep& step = *pass.step;
                const Mass missing = 1 - share_kept(step.judge, step.sizes.least);
                return missing > 0 && step.exposes(step.first(step.sizes.least),
                                                   step.judge.settings().scan, missing);
              },
          .explains = fits_without_renormalising};
}

PropertyRules scan_order() {
  return {.id = Property::kScanOrder,
          .kind = PropertyKind::kLaw,
          .statement = "The nucleus is scanned in the declared order.",
          .specificity = 6,
          .least_cases = kLeastExposingCases,
          .needs = [](Needs& needs) { needs.mapped_draws(); },
          .tested_by =
              [](const Pass& pass) {
                return judges_draws(pass) &&
                       pass.step->exposes(pass.step->first(pass.step->sizes.least),
                                          other_than(pass.step->judge.settings().scan), 0);
              },
          .explains =
              [](const Miss& miss) {
                if (miss.check != Check::kStep) return false;
                Rules rules = miss.step->judge.rules();
                rules.scan = other_than(rules.scan);
                return miss.step->draws_fit(rules);
              }};
}

}  // namespace nucert::harness
