#include "certify/run/certify.h"

namespace nucert::harness {

void conclude(Report& report, const Tally& tally, const Plan& plan, Subject& subject,
              const std::function<bool()>& interrupted) {
  report.setup.planned = plan.size();
  report.counts = tally.counts;
  if (!tally.trouble.empty()) report.gaps.push_back(tally.trouble);
  report.findings = investigate(
      tally,
      [&](std::uint64_t index) {
        return index < plan.size() ? plan.at(index).trial : std::nullopt;
      },
      subject, plan.terms(), report.setup.waived, interrupted);
  if (tally.cut_short && !report.interrupted)
    report.gaps.push_back(tally.lost.empty() ? "the run stopped early, after failures"
                                             : tally.lost);
}

Report certify(Subject& subject, const Terms& terms, Effort effort, std::uint64_t seed,
               const TrialOptions& options, Material material) {
  const Plan plan(terms, effort, seed, std::move(material));
  Report report{
      .setup = {.terms = terms, .effort = effort, .seed = seed, .waived = options.waived}};
  conclude(report, run_trials(plan, subject, {}, options), plan, subject);
  return report;
}

}  // namespace nucert::harness
