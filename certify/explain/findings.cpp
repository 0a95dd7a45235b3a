#include "certify/explain/findings.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "certify/explain/examination.h"
#include "certify/explain/reproducer.h"
#include "harness/explain/conditions.h"
#include "harness/explain/culprits.h"
#include "harness/judge/request_check.h"

namespace nucert::harness {
namespace {

constexpr double kSlowStartSeconds = 2;
// The experiments may take this long, or as long as the run did. A quick subject needs under a
// second.
constexpr double kLeastDiagnosisSeconds = 120;
constexpr int kCrashesInExperiments = 12;
// A new case that shows a known mistake needs only its draws thinned.
const ShrinkBudget kExampleBudget = {
    .calls = 40, .time = std::chrono::seconds(5), .keeps_rows = true};
const ShrinkBudget kKnownCauseBudget = {.calls = 400, .time = std::chrono::seconds(5)};
constexpr double kLeastSecondsForConditions = 60;
// A symptom is common if it has this share of the unexplained failures, as one in so many.
constexpr std::size_t kMostSymptoms = 8;
// A mistake is tried on each, which takes ten times as long as to name it. So a run that stopped
// early, as --fail-fast does, tries one row for each of the everyday settings.
constexpr std::size_t kRowsForImpact = 16;
constexpr std::size_t kRowsForImpactInHaste = 4;

// Several rows of one batch may fail, but it is one case.
std::uint64_t cases_among(const std::vector<Examined*>& failures) {
  std::set<std::uint64_t> cases;
  for (const Examined* failure : failures) cases.insert(failure->trial.index);
  return cases.size();
}

class Investigator {
 public:
  Investigator(const Tally& tally, const Inquiry& inquiry)
      : tally_(tally),
        inquiry_(inquiry),
        diagnosis_(inquiry.subject, inquiry.plan.terms(), all_properties(),
                   std::max(kLeastDiagnosisSeconds, inquiry.costs.run_seconds),
                   inquiry.starts_slowly() ? 0 : kCrashesInExperiments),
        reproducer_(inquiry, tally.cut_short),
        charges_(charges_for(tally.standing)) {}

  Investigation run() {
    unless_stopped([&] { examine(tally_, inquiry_, diagnosis_, examination_); });
    for (std::size_t index = 0; index < diagnosis_.named().size(); ++index) report_named(index);
    for (const Charge& charge : charges_) report_charge(charge);
    result_.examined = cases_among(examined_in(all_groups(), [](const Examined&) { return true; }));

    unless_stopped([&] { measure_impacts(); });

    return std::move(result_);
  }

 private:
  // Returns whether the work ran to its end.
  template <class Work>
  bool unless_stopped(const Work& work) {
    try {
      if (inquiry_.interrupted()) return false;
      work();
      return true;
    } catch (const Interrupted&) {
      inquiry_.subject.hurry(false);
    } catch (const SubjectLost&) {
      inquiry_.subject.hurry(false);
    }
    return false;
  }

  std::vector<const FailureGroup*> all_groups() const {
    std::vector<const FailureGroup*> groups;
    for (const Charge& charge : charges_)
      groups.insert(groups.end(), charge.groups.begin(), charge.groups.end());
    return groups;
  }

  template <class Test>
  std::vector<Examined*> examined_in(std::span<const FailureGroup* const> groups,
                                     const Test& test) {
    std::vector<Examined*> found;
    for (const FailureGroup* group : groups) {
      for (Examined& examined : examination_[group->first.failure.suspects.bits()]) {
        if (test(examined)) found.push_back(&examined);
      }
    }
    std::ranges::stable_sort(found, {}, [](const Examined* one) {
      return std::pair(one->mistakes.size(), one->trial.values);
    });
    return found;
  }

  Finding finding_from(const Examined& examined, std::uint64_t count) const {
    return {likeliest(examined.failure.suspects), count, inquiry_.trial(examined.trial),
            examined.failure};
  }

  IsWanted explained_by(std::vector<std::size_t> mistakes) const {
    return [this, mistakes = std::move(mistakes)](const Seen& seen) {
      return diagnosis_.explain(seen) == mistakes;
    };
  }

  void report_named(std::size_t index) {
    const auto has_it = [&](const Examined& examined) {
      return std::ranges::count(examined.mistakes, index) > 0;
    };
    const std::vector<Examined*> failures = examined_in(all_groups(), has_it);
    if (failures.empty()) return;
    const diagnose::Named& named = diagnosis_.named()[index];
    MistakeFinding mistake{named.cause, finding_from(*failures.front(), cases_among(failures))};
    for (const Cause& form : named.forms) {
      if (!inquiry_.waivers.covers(form) &&
          std::ranges::count(mistake.waivers, waiver_of(form)) == 0)
        mistake.waivers.push_back(waiver_of(form));
    }
    // One that is waived is reported with the failures that it excused.
    if (mistake.waivers.empty()) return;
    bool shown = true;
    unless_stopped([&] {
      const IsWanted with_it = [&](const Seen& seen) {
        return std::ranges::count(diagnosis_.explain(seen), index) > 0;
      };
      shown = reproducer_.demonstrate(mistake.example, named.examples, explained_by({index}),
                                      kExampleBudget) ||
              reproducer_.demonstrate(mistake.example, named.examples, with_it, kExampleBudget) ||
              reproducer_.demonstrate(mistake.example, {mistake.example.counterexample},
                                      explained_by(failures.front()->mistakes), {});
    });
    if (!shown) {
      // It was the work of earlier calls, since a fresh subject does not make it.
      diagnosis_.withdraw(index);
      for (Examined* examined : failures) examined->mistakes.clear();
      return;
    }
    mistake.example.property = likeliest(mistake.example.failure.suspects);

    result_.mistakes.push_back(std::move(mistake));
    indices_.emplace_back(index);
  }

  // The finding borrows a mistake's counterexample if that breaks the same property, and shrinks it
  // unless it is tiny already.
  void show_explained(Finding& finding, const Charge& charge,
                      const std::vector<Examined*>& explained) {
    constexpr std::size_t kTinyValues = 4;
    finding = finding_from(*explained.front(), charge.cases);
    for (std::size_t i = 0; i < indices_.size(); ++i) {
      const Finding& example = result_.mistakes[i].example;
      const Properties both = charge.common & example.failure.suspects;
      if (!indices_[i] || both.empty() ||
          std::ranges::count(explained.front()->mistakes, *indices_[i]) == 0)
        continue;
      finding = {likeliest(both), charge.cases, example.counterexample, example.failure};
      if (value_count(finding.counterexample) <=
          std::max(kTinyValues, inquiry_.plan.terms().subject.least_vocab))
        return;
      break;
    }
    const IsWanted same_mistake = explained_by(explained.front()->mistakes);
    const IsWanted wanted = [&](const Seen& seen) {
      return seen.failure.suspects.has_any(charge.common) && same_mistake(seen);
    };
    unless_stopped([&] {
      reproducer_.demonstrate(finding, {finding.counterexample}, wanted, kKnownCauseBudget);
    });
    finding.property = likeliest(charge.common & finding.failure.suspects);
  }

  // A sentence on when the finding's own symptom comes, and one for each other common symptom.
  std::string conditions_for(const Finding& finding, const std::vector<Examined*>& unexplained) {
    if (finding.failure.symptom == Reply::Kind::kCrash ||
        finding.failure.symptom == Reply::Kind::kHang)
      return "";
    std::set<std::string> described;
    std::string text = conditions_for(finding.counterexample, described);
    std::map<std::string, std::vector<const Examined*>> by_symptom;
    for (const Examined* one : unexplained) {
      if (one->failure.symptom == Reply::Kind::kAnswer)
        by_symptom[one->symptom.text].push_back(one);
    }
    for (const auto& [symptom, failures] : by_symptom) {
      if (described.contains(symptom) || failures.size() * kMostSymptoms < unexplained.size())
        continue;
      const auto size = [](const Examined* one) { return one->trial.values; };
      text +=
          conditions_for(inquiry_.trial(std::ranges::min(failures, {}, size)->trial), described);
    }
    return text;
  }

  std::string conditions_for(const Trial& failing, std::set<std::string>& described) {
    const Terms& terms = inquiry_.plan.terms();
    const Case& example = failing.front();
    if (failing.size() > 1 || !kOneRowOps.has(example.op) || refusal_of(example)) return "";
    // Variations of so faint a failure would pass for want of tokens, and take a minute to do so.
    if (example.tokens_due() > diagnose::kProbeTokens) return "";
    diagnose::Budgeted subject(inquiry_.subject,
                               std::max(kLeastSecondsForConditions, inquiry_.costs.run_seconds), 0);
    std::string wanted;
    const diagnose::Fails fails = [&](const Case& request) -> std::optional<bool> {
      const Trial trial = {request};
      const std::vector<Reply> replies = {subject.answer(request)};
      const Assessment assessment = inquiry_.waivers.assess(trial, replies);
      for (const Failure& failure : assessment.failures) {
        const Seen seen{trial, replies, failure};
        if (!diagnosis_.explain(seen).empty()) continue;
        const std::string symptom = diagnose::symptom_of(seen, terms).text;
        if (wanted.empty()) wanted = symptom;
        if (symptom == wanted) return true;
      }
      const bool passed = assessment.failures.empty() && !assessment.reached.empty();
      return passed ? std::optional(false) : std::nullopt;
    };
    try {
      if (fails(example) != true || !described.insert(wanted).second) return "";
    } catch (const diagnose::OutOfBudget&) {
      return "";
    }
    const std::optional<std::string> when = diagnose::conditions_of(example, terms, fails);
    return when ? " In experiments it " + wanted + " " + *when + "." : "";
  }

  void show_unexplained(Finding& finding, const Charge& charge,
                        const std::vector<Examined*>& unexplained) {
    const bool smallest_will_do =
        unexplained.empty() || std::ranges::any_of(unexplained, [&](const Examined* examined) {
          return examined->trial == charge.smallest->trial;
        });
    if (!smallest_will_do) finding = finding_from(*unexplained.front(), charge.cases);
    finding.property = charge.property;
    Properties charged;
    for (const Charge& other : charges_) charged.add(other.property);
    const bool finished = unless_stopped([&] {
      reproducer_.pursue(finding, charge, charged,
                         [&](const Seen& seen) { return diagnosis_.explain(seen).empty(); });
    });

    std::vector<diagnose::Symptom> symptoms;
    for (const Examined* examined : unexplained) {
      if (!examined->symptom.text.empty()) symptoms.push_back(examined->symptom);
    }
    if (symptoms.empty()) symptoms.push_back({diagnose::symptom_text(finding.failure)});
    Cause cause{kUnknownCause, diagnose::summary_of(symptoms)};
    if (finished) unless_stopped([&] { cause.text += conditions_for(finding, unexplained); });
    cause.text += !finished             ? " The diagnosis was cut short."
                  : unexplained.empty() ? ""
                                        : " No known mistake reproduces that.";
    if (finished && finding.counterexample[finding.failure.case_index].op == Op::kScenario) {
      unless_stopped([&] {
        cause =
            diagnose::cause_in_scenario(finding.counterexample, finding.failure, inquiry_.subject,
                                        inquiry_.waivers, inquiry_.plan.terms())
                .value_or(cause);
      });
    }
    if (finished && finding.property == Property::kCallIndependence &&
        finding.counterexample.size() > 1 && !finding.failure.across_cases)
      cause = {
          kStaleStateCause,
          "an earlier call had left something behind: the last case is right on a fresh start"};
    const std::uint64_t count = unexplained.empty() ? charge.cases : cases_among(unexplained);
    const Property property = finding.property;
    for (MistakeFinding& known : result_.mistakes) {
      if (known.cause.id != cause.id || known.example.property != property) continue;
      known.example.failing_cases += count;
      return;
    }
    result_.mistakes.push_back(
        {cause, {property, count, finding.counterexample, finding.failure}, {property}});
    indices_.emplace_back();
  }

  void report_charge(const Charge& charge) {
    const std::vector<Examined*> explained =
        examined_in(charge.groups, [](const Examined& one) { return !one.mistakes.empty(); });
    const std::vector<Examined*> unexplained =
        examined_in(charge.groups, [](const Examined& one) { return one.mistakes.empty(); });
    Finding finding{charge.property, charge.cases, inquiry_.trial(charge.smallest->trial),
                    charge.smallest->failure};
    // Failures that did not come again are taken to be like those that did.
    if (!unexplained.empty() || explained.empty()) show_unexplained(finding, charge, unexplained);
    // The property's own counterexample is of the mistake behind most of its failures.
    if (explained.size() > unexplained.size()) show_explained(finding, charge, explained);
    for (const Examined* examined : explained) {
      for (std::size_t i = 0; i < indices_.size(); ++i)
        result_.mistakes[i].properties.add_if(
            finding.property,
            indices_[i] && std::ranges::count(examined->mistakes, *indices_[i]) > 0);
    }
    result_.findings.push_back(std::move(finding));
  }

  void measure_impacts() {
    const std::vector<Values> rows =
        inquiry_.plan.some_rows(tally_.cut_short ? kRowsForImpactInHaste : kRowsForImpact);
    bool unknown_measured = false;
    for (std::size_t i = 0; i < indices_.size(); ++i) {
      MistakeFinding& mistake = result_.mistakes[i];
      const Failure& failure = mistake.example.failure;
      const Case& request = mistake.example.counterexample.at(failure.case_index);
      if (!request.is_for_sampler()) continue;
      // Real rows cannot tell one unknown mistake from another, and are sent singly.
      const bool measurable = mistake.cause.id == kUnknownCause &&
                              mistake.example.counterexample.size() == 1 &&
                              request.op != Op::kBatch && failure.symptom != Reply::Kind::kHang &&
                              failure.symptom != Reply::Kind::kCrash;
      if (indices_[i] || (measurable && !std::exchange(unknown_measured, true)))
        mistake.impact =
            diagnosis_.impact(indices_[i], request.members().front(), failure.check, rows);
    }
  }

  const Tally& tally_;
  const Inquiry& inquiry_;
  diagnose::Diagnosis diagnosis_;
  Reproducer reproducer_;
  std::vector<Charge> charges_;
  Examination examination_;
  Investigation result_;
  std::vector<std::optional<std::size_t>>
      indices_;  // Of each of result_.mistakes, in the diagnosis.
};

}  // namespace

bool Inquiry::starts_slowly() const { return costs.start_seconds > kSlowStartSeconds; }

Investigation investigate(const Tally& tally, const Inquiry& inquiry) {
  return Investigator(tally, inquiry).run();
}

}  // namespace nucert::harness
