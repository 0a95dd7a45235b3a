#include "certify/run/record.h"

#include "certify/run/charges.h"
#include "certify/run/doubts.h"

namespace nucert::harness {

void record(Report& report, const Tally& tally, const Plan& plan) {
  report.setup.planned = plan.size();
  report.demands = demands_of(report);
  report.ledger = tally.ledger;
  if (!tally.trouble.empty()) report.gaps.push_back(tally.trouble);
  if (tally.cut_short && !report.interrupted)
    report.gaps.push_back(tally.lost.empty() ? "the run stopped early, after failures"
                                             : tally.lost);

  const Waivers waivers(report.setup.waivers, plan.terms(), all_properties());
  for (const auto& [waiver, groups] : tally.excused) {
    const std::optional<Property> law = named<Property>(waiver);
    for (const Charge& charge : charges_for(groups, law ? Properties{*law} : Properties::all())) {
      const Finding finding{charge.property, charge.cases,
                            trial_at(charge.smallest->trial, plan, waivers).value_or(Trial()),
                            charge.smallest->failure, true};
      add_finding(report.findings, finding);
      if (const Cause* const cause = waivers.cause_of(waiver))
        add_mistake(report.mistakes, {*cause, finding, {charge.property}, {}, true, {waiver}});
    }
  }
}

}  // namespace nucert::harness
