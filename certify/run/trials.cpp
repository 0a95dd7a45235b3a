#include "certify/run/trials.h"

#include <algorithm>

#include "certify/run/second_look.h"

namespace nucert::harness {
namespace {

// One failure says little about its cause, so even --fail-fast looks a little further.
constexpr std::uint64_t kFailFastFailures = 24;
constexpr std::uint64_t kFailFastTrials = 400;
// Each crash costs a restart, and each hang a whole timeout.
constexpr std::uint64_t kMostCrashes = 12;
// A subject that is wrong half of the time is wrong this often running once in 4 billion times.
constexpr int kTriesIfFlaky = 32;
// The case is sent once after itself, and once to a fresh subject.
constexpr int kTriesIfStateful = 2;
constexpr std::string_view kDoesNotFit = "does not fit what the subject declares";

// More departures explain more, so supersets of a set that is enough need not be tried, and nothing
// need be if all of them together fail.
void keep_explaining(DepartureSets& sets, const Trial& trial, std::span<const Reply> replies,
                     Terms terms, const std::vector<std::string>& waivers) {
  // The waivers read the terms as they change.
  const Waivers judge(waivers, terms, all_properties());
  const Departures already = terms.allowed;
  const auto explains = [&](std::size_t bits) {
    terms.allowed = already | Departures::from_bits(bits);
    return judge.assess(trial, replies).failures.empty();
  };
  if (!explains(sets.size() - 1)) {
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
      : plan_(plan),
        subject_(subject),
        slice_(slice),
        options_(options),
        waivers_(options.waivers, plan.terms(), all_properties()) {}

  Tally run() {
    try {
      for (std::uint64_t index = slice_.first; index < plan_.size(); index += slice_.stride) {
        const std::uint64_t restarts = restarts_;
        const Planned planned = plan_.at(index);
        if (!planned.trial) {
          ++tally_.ledger.from(planned.source).skipped;
          tally_.ledger.add_unjudged(planned.name, kDoesNotFit);
        } else if (should_stop() || (options_.proceed && !options_.proceed(*planned.trial))) {
          tally_.cut_short = true;
          break;
        } else {
          try_planned({index}, planned, *planned.trial);
        }
        history_ = restarts_ == restarts ? history_ + 1 : 0;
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
    return lost_ || crashes_ >= kMostCrashes || (options_.fail_fast && seen_enough);
  }

  void try_planned(TrialAt at, const Planned& planned, const Trial& trial) {
    Assessment assessment = try_trial(at, trial);
    // A replay sends only what it is given.
    const bool replayed = planned.source == Source::kStored && !planned.name.empty();
    if (plan_.terms().subject.watched && !at.unwatched && trial.front().op == Op::kNucleus) {
      const bool unseen = assessment.failures.empty() && !lost_ &&
                          std::ranges::count(replies_, Reply::Kind::kUnsupported, &Reply::kind) > 0;
      const Planned counted = unseen && !replayed ? plan_.at(at.index, true) : Planned{};
      ++(unseen ? tally_.ledger.unwatched : tally_.ledger.watched);
      if (counted.trial)
        return try_planned({.index = at.index, .unwatched = true}, counted, *counted.trial);
    }
    if (assessment.failures.empty() && planned.source != Source::kStored && !lost_ &&
        (needs_second_look(trial, replies_, plan_.terms()) ||
         (at.unwatched && may_have_skipped_its_draw(trial, replies_, plan_.terms())))) {
      at.enlarged = true;
      assessment = try_trial(at, enlarged(trial, plan_.terms()));
    }
    Ledger& ledger = tally_.ledger;
    ledger.add(planned.source, trial, replies_, assessment, plan_.terms().subject);
    const bool excused = assessment.failures.empty() && !assessment.excused.empty();
    if (assessment.unsupported > 0) {
      // A scenario holds only what the subject has declared, so none may be left out.
      const bool unnamed_scenario = planned.name.empty() && trial.front().op == Op::kScenario;
      ledger.add_unjudged(unnamed_scenario ? "a scenario" : planned.name,
                          "the subject said is unsupported");
    } else if (planned.partial) {
      ledger.add_unjudged(planned.name, kDoesNotFit);
    } else if (assessment.too_loose > 0 && assessment.failures.empty() && !excused) {
      ledger.add_unjudged(planned.name, "is too loose, since these terms allow almost any answer");
    }
    if (!excused || lost_) return;
    at.control = true;
    const std::optional<Trial> control =
        waivers_.control_for(at.enlarged ? enlarged(trial, plan_.terms()) : trial);
    if (control) try_trial(at, *control);
  }

  Assessment try_trial(TrialAt at, const Trial& trial) {
    at.values = value_count(trial);
    replies_ = ask(subject_, trial);
    Assessment assessment = waivers_.assess(trial, replies_);
    recover_from(replies_.back());
    if (!assessment.failures.empty()) try_again(trial, assessment);
    for (const Failure& failure : assessment.failures)
      tally_.add({at, history_, slice_.stride, failure});
    for (const Failure& failure : assessment.excused) {
      if (!at.control) tally_.add({at, history_, slice_.stride, failure});
    }

    const bool failed = !assessment.failures.empty();
    DepartureSets& departures = tally_.ledger.explaining_departures;
    if (failed && departures.any())
      keep_explaining(departures, trial, replies_, plan_.terms(), options_.waivers);
    failures_ += failed ? 1 : 0;
    trials_since_failure_ += failures_ > 0 ? 1 : 0;
    if (failed && replies_.back().needs_restart())
      crashes_ += replies_.back().kind == Reply::Kind::kHang ? kMostCrashes : 1;
    return assessment;
  }

  void recover_from(const Reply& reply) {
    if (!reply.needs_restart()) return;
    // Hangs that are waived may be many, so the rest are not waited for in full.
    if (reply.kind == Reply::Kind::kHang) subject_.hurry(true);
    lost_ = !subject_.restart();
    ++restarts_;
  }

  // Any wrong answer may be the work of chance or of earlier calls. Where one of those is waived,
  // the failing cases are sent again, and are excused if they can all be answered rightly.
  void try_again(const Trial& trial, Assessment& assessment) {
    const bool flaky = waivers_.properties().has(Property::kRepeatability);
    const bool stateful = waivers_.properties().has(Property::kCallIndependence);
    if ((!flaky && !stateful) || replies_.back().kind == Reply::Kind::kHang) return;
    std::vector<Reply> replies = replies_;
    std::vector<int> tries(trial.size());
    Assessment again = assessment;
    while (!again.failures.empty()) {
      const Failure& failure = again.failures.front();
      const int tried = ++tries[failure.case_index];
      if (lost_ || tried > (flaky ? kTriesIfFlaky : kTriesIfStateful)) {
        ++crashes_;  // It was as dear as one.
        return;
      }
      for (std::size_t i = failure.across_cases ? 0 : failure.case_index; i <= failure.case_index;
           ++i) {
        if (stateful && tried == kTriesIfStateful && subject_.restart()) ++restarts_;
        replies[i] = subject_.answer(trial[i]);
        recover_from(replies[i]);
      }
      again = waivers_.assess(trial, replies);
    }
    const Property cause = stateful ? Property::kCallIndependence : Property::kRepeatability;
    for (Failure& failure : assessment.failures) {
      failure.suspects = {cause};
      failure.excuse = {Excuse::Kind::kLaw, {std::string(name_of(cause))}};
      again.excused.push_back(std::move(failure));
    }
    assessment = std::move(again);
  }

  const Plan& plan_;
  Subject& subject_;
  Slice slice_;
  const TrialOptions& options_;
  Waivers waivers_;
  Tally tally_;
  std::vector<Reply> replies_;  // To the last trial.
  std::uint64_t history_ = 0;   // Trials since the subject last started.
  std::uint64_t restarts_ = 0;
  std::uint64_t failures_ = 0;
  std::uint64_t trials_since_failure_ = 0;
  std::uint64_t crashes_ = 0;
  bool lost_ = false;
};

}  // namespace

Tally run_trials(const Plan& plan, Subject& subject, Slice slice, const TrialOptions& options) {
  return TrialRunner(plan, subject, slice, options).run();
}

std::optional<Trial> trial_at(TrialAt at, const Plan& plan, const Waivers& waivers) {
  std::optional<Trial> trial =
      at.index < plan.size() ? plan.at(at.index, at.unwatched).trial : std::nullopt;
  if (trial && at.enlarged) trial = enlarged(std::move(*trial), plan.terms());
  return trial && at.control ? waivers.control_for(*trial) : trial;
}

}  // namespace nucert::harness
