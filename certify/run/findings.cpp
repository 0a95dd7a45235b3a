#include "certify/run/findings.h"

#include <algorithm>
#include <tuple>

#include "certify/run/examination.h"
#include "certify/run/reproducer.h"
#include "certify/run/second_look.h"
#include "certify/run/waivers.h"
#include "harness/shrink/believable.h"

namespace nucert::harness {
namespace {

using diagnose::Seen;

constexpr double kSlowStartSeconds = 2;
// The experiments may take this long, or as long as the run did. A quick subject needs under a
// second.
constexpr double kLeastDiagnosisSeconds = 120;
constexpr int kCrashesInExperiments = 12;
// A new case that shows a known mistake needs only its draws thinned.
const ShrinkBudget kExampleBudget = {
    .calls = 40, .time = std::chrono::seconds(5), .keeps_rows = true};
const ShrinkBudget kKnownCauseBudget = {.calls = 400, .time = std::chrono::seconds(5)};
// A mistake in seeding, loops or batches ranks with one that moves this much of every row's mass.
constexpr double kWeightOfAnyRow = 0.01;

class Investigator {
 public:
  Investigator(const Tally& tally, const Inquiry& inquiry)
      : tally_(tally),
        inquiry_(inquiry),
        diagnosis_(inquiry.subject, inquiry.terms, all_properties(),
                   std::max(kLeastDiagnosisSeconds, inquiry.costs.run_seconds),
                   inquiry.starts_slowly() ? 0 : kCrashesInExperiments),
        reproducer_(inquiry, tally.cut_short),
        charges_(charges_for(tally, inquiry.waived)) {}

  Investigation run(Counts& counts) {
    unless_stopped([&] { examine(tally_, inquiry_, diagnosis_, examination_); });
    for (std::size_t index = 0; index < diagnosis_.named().size(); ++index) report_named(index);
    for (const Charge& charge : charges_) report_charge(charge);
    for (const auto& [key, failures] : examination_) result_.examined += failures.size();
    count_excused(counts);
    unless_stopped([&] { measure_impacts(); });
    sort_by_importance(result_.mistakes);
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
    return {likeliest(examined.failure.suspects), count,
            inquiry_.trial_of(examined.trial.index, examined.trial.is_variant).value_or(Trial()),
            examined.failure};
  }

  IsWanted explained_by(std::vector<std::size_t> mistakes) const {
    return [this, mistakes = std::move(mistakes)](const Seen& seen) {
      return diagnosis_.explain(seen) == mistakes;
    };
  }

  bool is_excused(const Examined& examined) const {
    return !examined.mistakes.empty() &&
           std::ranges::all_of(examined.mistakes, [&](std::size_t index) {
             return inquiry_.waived_mistakes.has(diagnosis_.named()[index].cause.id);
           });
  }

  void report_named(std::size_t index) {
    const auto has_it = [&](const Examined& examined) {
      return std::ranges::count(examined.mistakes, index) > 0;
    };
    std::vector<const FailureGroup*> groups;
    for (const Charge& charge : charges_)
      groups.insert(groups.end(), charge.groups.begin(), charge.groups.end());
    const std::vector<Examined*> failures = examined_in(groups, has_it);
    if (failures.empty()) return;
    const diagnose::Named& named = diagnosis_.named()[index];
    MistakeFinding mistake{named.cause, finding_from(*failures.front(), failures.size())};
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
    mistake.waived = inquiry_.waived_mistakes.has(named.cause.id) ||
                     std::ranges::all_of(failures, [&](const Examined* examined) {
                       return examined->failure.suspects.has_any(inquiry_.waived);
                     });
    result_.mistakes.push_back(std::move(mistake));
    indices_.emplace_back(index);
  }

  // The finding borrows a mistake's counterexample if that breaks the same property, and shrinks it
  // unless it is tiny already.
  void show_explained(Finding& finding, const Charge& charge,
                      const std::vector<Examined*>& explained) {
    constexpr std::size_t kTinyValues = 4;
    finding = finding_from(*explained.front(), charge.count);
    for (std::size_t i = 0; i < indices_.size(); ++i) {
      const Finding& example = result_.mistakes[i].example;
      const Properties both = charge.common & example.failure.suspects;
      if (!indices_[i] || both.empty() ||
          std::ranges::count(explained.front()->mistakes, *indices_[i]) == 0)
        continue;
      finding = {likeliest(both), charge.count, example.counterexample, example.failure};
      if (value_count(finding.counterexample) <=
          std::max(kTinyValues, inquiry_.terms.subject.least_vocab))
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

  void show_unexplained(Finding& finding, const Charge& charge,
                        const std::vector<Examined*>& unexplained) {
    const bool smallest_will_do =
        unexplained.empty() || std::ranges::any_of(unexplained, [&](const Examined* examined) {
          return examined->trial.index == charge.smallest->index;
        });
    if (!smallest_will_do) finding = finding_from(*unexplained.front(), charge.count);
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
    Cause cause{Mistake::kUnknown, diagnose::summary_of(symptoms)};
    cause.text += !finished             ? " The diagnosis was cut short."
                  : unexplained.empty() ? ""
                                        : " No known mistake reproduces that.";
    if (finished && finding.property == Property::kCallIndependence &&
        finding.counterexample.size() > 1 && !finding.failure.across_cases)
      cause = {
          Mistake::kStaleState,
          "an earlier call had left something behind: the last case is right on a fresh start"};
    const std::uint64_t count = unexplained.empty() ? charge.count : unexplained.size();
    const bool waived = inquiry_.waived.has(charge.property);
    const Property property = waived ? charge.property : finding.property;
    for (MistakeFinding& known : result_.mistakes) {
      if (known.cause.id != cause.id || known.example.property != property) continue;
      known.example.failing_cases += count;
      return;
    }
    result_.mistakes.push_back({cause,
                                {property, count, finding.counterexample, finding.failure},
                                {property},
                                {},
                                waived});
    indices_.emplace_back();
  }

  void report_charge(const Charge& charge) {
    const std::vector<Examined*> explained =
        examined_in(charge.groups, [](const Examined& one) { return !one.mistakes.empty(); });
    const std::vector<Examined*> unexplained =
        examined_in(charge.groups, [](const Examined& one) { return one.mistakes.empty(); });
    const bool excused =
        std::ranges::all_of(charge.groups,
                            [&](const FailureGroup* group) {
                              const auto excused_here =
                                  examined_in({&group, 1},
                                              [&](const Examined& one) { return is_excused(one); });
                              return group->first.failure.suspects.has_any(inquiry_.waived) ||
                                     excused_here.size() >= group->count;
                            }) &&
        !inquiry_.waived.has(charge.property);
    // Failures that did not come again are taken to be like those that did, unless that would
    // excuse them.
    const bool some_left = !excused && std::ranges::all_of(explained, [&](const Examined* one) {
      return is_excused(*one);
    });

    Finding finding{
        charge.property, charge.count,
        inquiry_.trial_of(charge.smallest->index, charge.smallest->is_variant).value_or(Trial()),
        charge.smallest->failure};
    if (!unexplained.empty() || explained.empty() || some_left)
      show_unexplained(finding, charge, unexplained);
    // The property's own counterexample is of the mistake behind most of its failures, unless that
    // is waived.
    if (explained.size() > unexplained.size() && !some_left)
      show_explained(finding, charge, explained);
    finding.excused = excused && unexplained.empty();
    // A known failure does not become a new one by turning out to be flaky.
    if (inquiry_.waived.has(charge.property)) finding.property = charge.property;
    for (const Examined* examined : explained) {
      for (std::size_t i = 0; i < indices_.size(); ++i)
        result_.mistakes[i].properties.add_if(
            finding.property,
            indices_[i] && std::ranges::count(examined->mistakes, *indices_[i]) > 0);
    }
    const auto same = std::ranges::find(result_.findings, finding.property, &Finding::property);
    if (same == result_.findings.end()) {
      result_.findings.push_back(std::move(finding));
    } else {
      same->failing_cases += finding.failing_cases;
      same->excused = same->excused && finding.excused;
    }
  }

  // The run has already counted what a waived property excuses.
  void count_excused(Counts& counts) const {
    std::map<std::uint64_t, bool> trials;
    for (const auto& [key, failures] : examination_) {
      for (const Examined& examined : failures) {
        if (examined.trial.is_variant || examined.failure.suspects.has_any(inquiry_.waived))
          continue;
        const bool excused = is_excused(examined);
        if (excused && examined.failure.cell)
          ++counts.cells.at(examined.failure.cell->index()).excused;
        bool& all = trials
                        .try_emplace(examined.trial.index * kSourceCount +
                                         static_cast<std::size_t>(examined.trial.source),
                                     true)
                        .first->second;
        all = all && excused;
      }
    }
    for (const auto& [trial, excused] : trials)
      counts.sources.at(trial % kSourceCount).excused += excused ? 1 : 0;
  }

  void measure_impacts() {
    const std::vector<Values> rows = inquiry_.real_rows();
    bool unknown_measured = false;
    for (std::size_t i = 0; i < indices_.size(); ++i) {
      MistakeFinding& mistake = result_.mistakes[i];
      const Failure& failure = mistake.example.failure;
      const Case& request = mistake.example.counterexample.at(failure.case_index);
      // Real rows cannot tell one unknown mistake from another, and are sent singly.
      const bool measurable = mistake.cause.id == Mistake::kUnknown &&
                              mistake.example.counterexample.size() == 1 &&
                              request.op != Op::kBatch && failure.symptom != Reply::Kind::kHang &&
                              failure.symptom != Reply::Kind::kCrash;
      if (indices_[i] || (measurable && !std::exchange(unknown_measured, true)))
        mistake.impact =
            diagnosis_.impact(indices_[i], request.members().front(),
                              mistake.example.property == Property::kLogProbability, rows);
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

std::optional<Trial> Inquiry::trial_of(std::uint64_t index, bool is_variant) const {
  std::optional<Trial> trial = trial_at(index);
  if (!trial || !is_variant) return trial;
  const std::optional<Trial> reduced = without_waived(*trial, waived, terms);
  return reduced ? *reduced : enlarged(std::move(*trial), terms);
}

Investigation investigate(const Tally& tally, const Inquiry& inquiry, Counts& counts) {
  return tally.groups.empty() ? Investigation() : Investigator(tally, inquiry).run(counts);
}

void sort_by_importance(std::vector<MistakeFinding>& mistakes) {
  std::ranges::stable_sort(mistakes, std::greater<>(), [](const MistakeFinding& mistake) {
    const Impact& impact = mistake.impact;
    const Mistake id = mistake.cause.id;
    // Tied tokens are equally good, and a sampler that overwrites its input still draws rightly.
    const bool harmless = id == Mistake::kTieOrder || id == Mistake::kInputOverwritten;
    const double moved = impact.any_row
                             ? kWeightOfAnyRow
                             : impact.mean_moved * static_cast<double>(impact.showing) /
                                   static_cast<double>(std::max<std::uint64_t>(impact.rows, 1));
    const Trial& example = mistake.example.counterexample;
    return std::tuple(!mistake.waived, harmless ? 0 : moved, !harmless,
                      unusual_input(example).empty(), mistake.example.failing_cases);
  });
}

}  // namespace nucert::harness
