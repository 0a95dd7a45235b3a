#include "certify/run/findings.h"

#include <algorithm>
#include <tuple>

#include "certify/run/waivers.h"
#include "harness/shrink/shrink.h"

namespace nucert::harness {
namespace {

constexpr int kReruns = 3;
constexpr std::size_t kMostHistoryValues = 20'000'000;
// Starting a process costs as much as many calls, and each hang is waited for.
const ShrinkBudget kRestartingBudget = {.calls = 600};
const ShrinkBudget kHangBudget = {.calls = 200, .time = std::chrono::seconds(6)};
constexpr std::uint64_t kTrialsSearchedForShorter = 10000;

// A property, and the failures that it was chosen to explain.
struct Charge {
  Property property;
  std::uint64_t count = 0;
  Properties common = Properties::all();  // Those that would explain them all as well.
  const Occurrence* first = nullptr;
  const Occurrence* smallest = nullptr;
};

Property likeliest(Properties suspects) {
  const std::vector<Property> members = suspects.members();
  return *std::max_element(members.begin(), members.end(), [](Property a, Property b) {
    return info(a).specificity < info(b).specificity;
  });
}

Charge charge_of(Property property, const std::vector<const FailureGroup*>& groups) {
  // The best example is short, and points to this property when it is replayed alone.
  const auto awkwardness = [&](const Occurrence& occurrence) {
    return std::tuple(occurrence.values > kFewTokens,
                      likeliest(occurrence.failure.suspects) != property, occurrence.values,
                      occurrence.index);
  };
  Charge charge{property};
  for (const FailureGroup* group : groups) {
    if (!group->first.failure.suspects.has(property)) continue;
    charge.count += group->count;
    charge.common = charge.common & group->first.failure.suspects;
    if (charge.first == nullptr || group->first.index < charge.first->index)
      charge.first = &group->first;
    if (charge.smallest == nullptr || awkwardness(group->smallest) < awkwardness(*charge.smallest))
      charge.smallest = &group->smallest;
  }
  return charge;
}

// Greedy set cover. Failures that no waiver explains are covered first, so the verdict depends on
// each failure alone, and is the same however the run was divided.
std::vector<Charge> charges_for(const Tally& tally, Properties waived) {
  std::vector<const FailureGroup*> left;
  for (const auto& [suspects, group] : tally.groups) left.push_back(&group);
  std::vector<Charge> charges;
  while (!left.empty()) {
    Properties eligible;
    for (const FailureGroup* group : left) {
      const Properties suspects = group->first.failure.suspects;
      if (!suspects.has_any(waived)) eligible |= suspects;
    }
    Charge best{};
    for (const Property property : (eligible.empty() ? waived : eligible).members()) {
      const Charge charge = charge_of(property, left);
      if (std::pair(charge.count, info(property).specificity) >
          std::pair(best.count, info(best.property).specificity))
        best = charge;
    }
    best.common = waived.has(best.property) ? Properties{best.property} : best.common - waived;
    charges.push_back(best);
    std::erase_if(left, [&](const FailureGroup* group) {
      return group->first.failure.suspects.has(best.property);
    });
  }
  return charges;
}

class Investigator {
 public:
  Investigator(const TrialAt& trial_at, Subject& subject, const Terms& terms, bool cut_short)
      : trial_at_(trial_at),
        subject_(subject),
        terms_(terms),
        unsent_to_search_(cut_short ? kTrialsSearchedForShorter : 0) {}

  // `finding` starts as it was seen and is improved in place, so an interruption loses nothing.
  void pursue(Finding& finding, const Charge& charge, Properties other_charges) {
    wanted_ = charge.common;
    symptom_ = finding.failure.symptom;
    // Shrinking must slide neither to another fault nor to a case that reads like one.
    for (const Property other : Properties::all().members())
      other_charges.add_if(other, info(other).specificity > info(charge.property).specificity);
    unwanted_ = other_charges - finding.failure.suspects;
    const bool hang = symptom_ == Reply::Kind::kHang;
    if ((hang || symptom_ == Reply::Kind::kCrash) && !subject_.restart()) return;

    const int failures = failures_in_reruns(finding.counterexample, hang ? 1 : kReruns);
    if (failures == (hang ? 1 : kReruns)) {
      shrink_finding(finding);
    } else if (unstable_) {
      finding.property = *unstable_;
    } else if (failures > 0 || !find_history(finding, *charge.first)) {
      finding.property = Property::kRepeatability;
      finding.failure.got +=
          "; but it failed in only " + std::to_string(failures) + " of " +
          std::to_string(hang ? 1 : kReruns) + " re-runs, so the subject is flaky" +
          (subject_.restart()
               ? ""
               : ", or depends on earlier calls: without a restart, they look alike");
    }
    if (finding.property == Property::kRepeatability ||
        finding.property == Property::kCallIndependence)
      unstable_ = finding.property;
  }

 private:
  // The failure being pursued, if this trial shows it and no other charged fault.
  std::optional<Failure> show(const Trial& trial, bool afresh) {
    if (afresh) subject_.restart();
    const std::vector<Reply> replies = ask(subject_, trial);
    if (replies.back().needs_restart()) subject_.restart();
    // A history is only there to set the scene, so just its last case is judged.
    const std::size_t skipped = last_only_ ? trial.size() - 1 : 0;
    if (replies.size() <= skipped) return std::nullopt;
    Assessment assessment = last_only_ ? assess({trial.back()}, std::span(replies).last(1), terms_)
                                       : assess(trial, replies, terms_);
    for (Failure& failure : assessment.failures) {
      failure.case_index += skipped;
      const bool same_fault =
          last_only_ || (failure.suspects.has_any(wanted_) && !failure.suspects.has_any(unwanted_));
      if (same_fault && failure.symptom == symptom_) return std::move(failure);
    }
    return std::nullopt;
  }

  double seconds_for(const Trial& trial) const {
    double seconds = 0;
    for (const Case& request : trial) seconds += subject_.expected_seconds(request);
    return seconds;
  }

  int failures_in_reruns(const Trial& trial, int reruns) {
    int failures = 0;
    for (int run = 0; run < reruns; ++run) failures += show(trial, true) ? 1 : 0;
    return failures;
  }

  // Returns whether the result was confirmed on a fresh subject.
  bool shrink_with(Finding& finding, bool afresh, ShrinkBudget budget) {
    subject_.hurry(true);
    budget.affords = [&](const Trial& trial) {
      return seconds_for(trial) <= std::max(seconds_for(finding.counterexample), 1.0);
    };
    const Trial small = shrink(
        finding.counterexample, terms_,
        [&](const Trial& trial) { return show(trial, afresh).has_value(); }, budget);
    subject_.hurry(false);
    std::optional<Failure> failure = show(small, true);
    if (!failure) return false;
    finding.counterexample = small;
    finding.failure = std::move(*failure);
    return true;
  }

  bool is_long(const Trial& trial) const {
    const std::size_t few = std::max(kFewTokens, terms_.subject.least_vocab);
    return std::any_of(trial.begin(), trial.end(),
                       [&](const Case& request) { return request.longest_row() > few; });
  }

  // Dropping tokens moves the boundaries that a case was aimed at. So a run that stopped early
  // looks first among the short cases that it did not get to.
  void take_shorter_from_plan(Finding& finding) {
    subject_.hurry(true);
    for (std::uint64_t index = 0; index < unsent_to_search_; ++index) {
      const std::optional<Trial> trial = trial_at_(index);
      if (!trial || (trial->size() > 1 && !finding.failure.across_cases) || is_long(*trial) ||
          !show(*trial, false))
        continue;
      if (std::optional<Failure> failure = show(*trial, true)) {
        finding.counterexample = *trial;
        finding.failure = std::move(*failure);
      }
      break;
    }
    subject_.hurry(false);
  }

  void shrink_finding(Finding& finding) {
    Trial& trial = finding.counterexample;
    if (!finding.failure.across_cases && trial.size() > 1) {
      const Trial alone = {trial[finding.failure.case_index]};
      if (!show(alone, true)) {
        trial.resize(finding.failure.case_index + 1);
        shrink_history(finding);
        return;
      }
      trial = alone;
      finding.failure.case_index = 0;
    }
    if (is_long(trial)) take_shorter_from_plan(finding);
    if (symptom_ == Reply::Kind::kHang || symptom_ == Reply::Kind::kCrash) {
      shrink_with(finding, false, symptom_ == Reply::Kind::kHang ? kHangBudget : kRestartingBudget);
    } else if (!shrink_with(finding, false, {})) {
      // Earlier attempts had left something behind that helped the failure along.
      shrink_with(finding, true, kRestartingBudget);
    }
    // A circumstance that shrinking could remove was not the cause.
    finding.property = likeliest(wanted_ & finding.failure.suspects);
    if (symptom_ != Reply::Kind::kHang && failures_in_reruns(trial, kReruns - 1) < kReruns - 1) {
      finding.property = Property::kRepeatability;
      finding.failure.got += "; but not on every re-run, so the subject is flaky";
    }
  }

  void shrink_history(Finding& finding) {
    finding.property = Property::kCallIndependence;
    last_only_ = true;
    shrink_with(finding, true, symptom_ == Reply::Kind::kHang ? kHangBudget : kRestartingBudget);
    last_only_ = false;
  }

  // Replays ever more of what the subject had been sent before it first failed.
  bool find_history(Finding& finding, const Occurrence& occurrence) {
    Trial trial = trial_at_(occurrence.index).value_or(Trial());
    trial.resize(occurrence.failure.case_index + 1);
    symptom_ = occurrence.failure.symptom;
    last_only_ = true;
    bool found = false;
    for (std::uint64_t back = 0;
         !found && back < occurrence.history && value_count(trial) < kMostHistoryValues;) {
      Trial longer;
      const std::uint64_t further = std::min(4 * back + 1, occurrence.history);
      for (std::uint64_t steps = further; steps > back; --steps) {
        for (Case& earlier :
             trial_at_(occurrence.index - steps * occurrence.stride).value_or(Trial()))
          longer.push_back(std::move(earlier));
      }
      trial.insert(trial.begin(), std::make_move_iterator(longer.begin()),
                   std::make_move_iterator(longer.end()));
      back = further;
      found = show(trial, true) && failures_in_reruns(trial, kReruns) == kReruns;
    }
    last_only_ = false;
    if (!found) return false;
    finding.failure = occurrence.failure;
    finding.failure.case_index = trial.size() - 1;
    finding.counterexample = std::move(trial);
    shrink_history(finding);
    return true;
  }

  const TrialAt& trial_at_;
  Subject& subject_;
  const Terms& terms_;
  std::uint64_t unsent_to_search_;
  Properties wanted_;
  Properties unwanted_;
  Reply::Kind symptom_{};
  bool last_only_ = false;
  std::optional<Property> unstable_;  // Explains whatever else fails to recur.
};

}  // namespace

std::vector<Finding> investigate(const Tally& tally, const TrialAt& trial_at, Subject& subject,
                                 const Terms& terms, Properties waived,
                                 const std::function<bool()>& interrupted) {
  const std::vector<Charge> charges = charges_for(tally, waived);
  Properties charged;
  for (const Charge& charge : charges) charged.add(charge.property);

  Investigator investigator(trial_at, subject, terms, tally.cut_short);
  std::vector<Finding> findings;
  for (const Charge& charge : charges) {
    Finding finding{charge.property, charge.count,
                    trial_at(charge.smallest->index).value_or(Trial()), charge.smallest->failure};
    if (charge.smallest->without_waived)
      finding.counterexample =
          without_waived(finding.counterexample, waived, terms).value_or(finding.counterexample);
    try {
      if (!interrupted || !interrupted()) investigator.pursue(finding, charge, charged);
    } catch (const Interrupted&) {
      subject.hurry(false);
    } catch (const SubjectLost&) {
      subject.hurry(false);
    }
    // A known failure does not become a new one by turning out to be flaky.
    if (waived.has(charge.property)) finding.property = charge.property;
    const auto same = std::find_if(findings.begin(), findings.end(), [&](const Finding& known) {
      return known.property == finding.property;
    });
    if (same == findings.end()) {
      findings.push_back(std::move(finding));
    } else {
      same->failing_cases += finding.failing_cases;
    }
  }
  return findings;
}

}  // namespace nucert::harness
