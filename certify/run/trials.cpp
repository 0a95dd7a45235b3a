#include "certify/run/trials.h"

#include <algorithm>

#include "certify/run/second_look.h"
#include "certify/run/waivers.h"

namespace nucert::harness {
namespace {

// One failure says little about its cause, so even --fail-fast looks a little further.
constexpr std::uint64_t kFailFastFailures = 24;
constexpr std::uint64_t kFailFastTrials = 400;
// Each crash costs a restart, and each hang a whole timeout.
constexpr std::uint64_t kMostCrashes = 12;
constexpr std::string_view kDoesNotFit = "does not fit what the subject declares";

// More departures explain more, so supersets of a set that is enough need not be tried, and nothing
// need be if all of them together fail.
void keep_explaining(DepartureSets& sets, const Trial& trial, std::span<const Reply> replies,
                     Terms terms, Properties waived) {
  const Departures already = terms.allowed;
  const auto explains = [&](std::size_t bits) {
    terms.allowed = already | Departures::from_bits(bits);
    return !has_unwaived(assess(trial, replies, terms), waived);
  };
  if (sets.none() || !explains(sets.size() - 1)) {
    sets.reset();
    return;
  }
  sets.reset(0);
  // Nor need a set be tried if it lacks a departure that all the others together cannot replace.
  std::size_t needed = 0;
  for (std::size_t one = 1; one < sets.size(); one *= 2)
    needed |= explains(sets.size() - 1 - one) ? 0 : one;
  std::vector<std::size_t> enough;
  for (std::size_t bits = 1; bits < sets.size(); ++bits) {
    if (!sets[bits] ||
        std::ranges::any_of(enough, [&](std::size_t subset) { return (bits & subset) == subset; }))
      continue;
    sets[bits] = (bits & needed) == needed && explains(bits);
    if (sets[bits]) enough.push_back(bits);
  }
}

class TrialRunner {
 public:
  TrialRunner(const Plan& plan, Subject& subject, Slice slice, const TrialOptions& options)
      : plan_(plan), subject_(subject), slice_(slice), options_(options) {}

  Tally run() {
    try {
      for (std::uint64_t index = slice_.first; index < plan_.size();
           index += slice_.stride, ++history_) {
        const Planned planned = plan_.at(index);
        if (!planned.trial) {
          ++tally_.counts.sources[static_cast<std::size_t>(planned.source)].skipped;
          tally_.counts.add_unjudged(planned.name, kDoesNotFit);
        } else if (should_stop() || (options_.proceed && !options_.proceed(*planned.trial))) {
          tally_.cut_short = true;
          break;
        } else {
          try_planned(index, planned, *planned.trial);
        }
      }
    } catch (const Interrupted&) {
      tally_.cut_short = true;
    } catch (const SubjectLost& error) {
      tally_.cut_short = true;
      tally_.lost = error.what();
    }
    subject_.hurry(false);
    return std::move(tally_);
  }

 private:
  bool should_stop() const {
    const bool seen_enough =
        failures_ >= kFailFastFailures || trials_since_failure_ >= kFailFastTrials;
    return lost_ || crashes_ >= kMostCrashes ||
           (options_.fail_fast && options_.waived_mistakes.empty() && seen_enough);
  }

  void try_planned(std::uint64_t index, const Planned& planned, const Trial& trial) {
    Assessment assessment = try_trial(index, planned.source, trial, false);
    // A replay sends only what it is given. With a waived circumstance, a failure would be excused.
    if (assessment.failures.empty() && planned.source != Source::kStored &&
        needs_second_look(trial, replies_, plan_.terms()) &&
        !without_waived(trial, options_.waived, plan_.terms()))
      assessment = try_trial(index, planned.source, enlarged(trial, plan_.terms()), true);
    Counts& counts = tally_.counts;
    counts.add(planned.source, trial, assessment);
    if (assessment.unsupported > 0) {
      counts.add_unjudged(planned.name, "the subject said is unsupported");
    } else if (planned.partial) {
      counts.add_unjudged(planned.name, kDoesNotFit);
    } else if (assessment.too_loose > 0 && assessment.failures.empty()) {
      counts.add_unjudged(planned.name, "is too loose, since these terms allow almost any answer");
    }
    if (assessment.failures.empty() || has_unwaived(assessment, options_.waived)) return;

    ++counts.sources[static_cast<std::size_t>(planned.source)].excused;
    for (const Failure& failure : assessment.failures) {
      if (failure.cell && names_a_cause(failure, options_.waived))
        ++counts.cells.at(failure.cell->index()).excused;
    }
    if (lost_) return;
    if (const std::optional<Trial> variant = without_waived(trial, options_.waived, plan_.terms()))
      try_trial(index, planned.source, *variant, true);
  }

  Assessment try_trial(std::uint64_t index, Source source, const Trial& trial, bool is_variant) {
    replies_ = ask(subject_, trial);
    Assessment assessment = assess(trial, replies_, plan_.terms());
    for (const Failure& failure : assessment.failures) {
      if (is_variant && failure.suspects.has_any(options_.waived)) continue;
      const Occurrence occurrence{index,   value_count(trial), history_, slice_.stride,
                                  failure, is_variant};
      tally_.add(FailureGroup{
          1, occurrence, occurrence, {{index, occurrence.values, source, is_variant}}});
    }
    const bool failed = has_unwaived(assessment, options_.waived);
    if (failed)
      keep_explaining(tally_.counts.explaining_departures, trial, replies_, plan_.terms(),
                      options_.waived);
    failures_ += failed ? 1 : 0;
    trials_since_failure_ += failures_ > 0 ? 1 : 0;

    if (!replies_.back().needs_restart()) return assessment;
    // Hangs that are waived may be many, so the rest are not waited for in full.
    if (replies_.back().kind == Reply::Kind::kHang) subject_.hurry(true);
    if (failed) crashes_ += replies_.back().kind == Reply::Kind::kHang ? kMostCrashes : 1;
    lost_ = crashes_ < kMostCrashes && !subject_.restart();
    history_ = ~std::uint64_t{0};  // The loop's increment makes it 0.
    return assessment;
  }

  const Plan& plan_;
  Subject& subject_;
  Slice slice_;
  const TrialOptions& options_;
  Tally tally_;
  std::vector<Reply> replies_;  // To the last trial.
  std::uint64_t history_ = 0;
  std::uint64_t failures_ = 0;
  std::uint64_t trials_since_failure_ = 0;
  std::uint64_t crashes_ = 0;
  bool lost_ = false;
};

}  // namespace

Tally run_trials(const Plan& plan, Subject& subject, Slice slice, const TrialOptions& options) {
  return TrialRunner(plan, subject, slice, options).run();
}

}  // namespace nucert::harness
