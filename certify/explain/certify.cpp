#include "certify/explain/certify.h"

#include "certify/explain/usual_ranges.h"
#include "certify/run/record.h"

namespace nucert::harness {

void conclude(Report& report, const Tally& tally, const Plan& plan, Subject& subject,
              const std::function<bool()>& interrupted, Costs costs) {
  record(report, tally, plan);
  if (tally.standing.empty()) return;
  const Waivers waivers(report.setup.waivers, plan.terms(), all_properties());
  const Inquiry inquiry{plan, subject, waivers, costs,
                        [&] { return interrupted && interrupted(); }};
  const Investigation found = investigate(tally, inquiry);
  // A few cases, or those of part of a run, say little of the rest.
  if (report.is_whole_run()) report.curing_limits = limits_that_would_cure(tally, inquiry);
  for (const Finding& finding : found.findings) add_finding(report.findings, finding);
  report.mistakes.insert(report.mistakes.end(), found.mistakes.begin(), found.mistakes.end());
  sort_by_importance(report.mistakes);
  report.examined = found.examined;
}

Report certify(Subject& subject, const Terms& terms, Effort effort, std::uint64_t seed,
               const TrialOptions& options, Material material) {
  const Plan plan(terms, effort, seed, std::move(material));
  Report report{
      .setup = {.terms = terms, .effort = effort, .seed = seed, .waivers = options.waivers}};
  conclude(report, run_trials(plan, subject, {}, options), plan, subject);
  return report;
}

}  // namespace nucert::harness
