#include "certify/run/certify.h"

namespace nucert::harness {

void conclude(Report& report, const Tally& tally, const Plan& plan, Subject& subject,
              const std::function<bool()>& interrupted, Costs costs) {
  // A mistake is tried on each, at the cost of a few sorts.
  constexpr std::size_t kRowsForImpact = 16;
  report.setup.planned = plan.size();
  report.counts = tally.counts;
  if (!tally.trouble.empty()) report.gaps.push_back(tally.trouble);
  const Inquiry inquiry{.trial_at =
                            [&](std::uint64_t index) {
                              return index < plan.size() ? plan.at(index).trial : std::nullopt;
                            },
                        .subject = subject,
                        .terms = plan.terms(),
                        .waived = report.setup.waived,
                        .waived_mistakes = report.setup.waived_mistakes,
                        .costs = costs,
                        .real_rows = [&] { return plan.some_rows(kRowsForImpact); },
                        .interrupted = [&] { return interrupted && interrupted(); }};
  Investigation found = investigate(tally, inquiry, report.counts);
  report.findings = std::move(found.findings);
  report.mistakes = std::move(found.mistakes);
  report.examined = found.examined;
  if (tally.cut_short && !report.interrupted)
    report.gaps.push_back(tally.lost.empty() ? "the run stopped early, after failures"
                                             : tally.lost);
}

Report certify(Subject& subject, const Terms& terms, Effort effort, std::uint64_t seed,
               const TrialOptions& options, Material material) {
  const Plan plan(terms, effort, seed, std::move(material));
  Report report{.setup = {.terms = terms,
                          .effort = effort,
                          .seed = seed,
                          .waived = options.waived,
                          .waived_mistakes = options.waived_mistakes}};
  conclude(report, run_trials(plan, subject, {}, options), plan, subject);
  return report;
}

}  // namespace nucert::harness
