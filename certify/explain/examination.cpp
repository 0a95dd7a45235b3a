#include "certify/explain/examination.h"

#include <algorithm>
#include <chrono>
#include <set>

namespace nucert::harness {
namespace {

// The size of a sample. A second mistake that causes one failure in 100 of a group of its own is
// always in it, and one that hides in the only group is missed less than once in 100 runs.
constexpr std::size_t kMostExamined = 500;
constexpr std::uint64_t kMostValues = 1'500'000;
constexpr double kLeastSeconds = 10;
constexpr double kShareOfRun = 0.25;
// Each crash costs a restart.
constexpr int kMostCrashesExamined = 3;

// The groups take turns, and each begins with its smallest trial.
std::vector<TrialAt> in_turns(const Tally& tally, const Inquiry& inquiry) {
  std::vector<std::pair<std::size_t, TrialAt>> turns;
  for (const auto& [suspects, group] : tally.standing) {
    const Reply::Kind symptom = group.smallest.failure.symptom;
    if (symptom == Reply::Kind::kHang ||
        (symptom == Reply::Kind::kCrash && inquiry.starts_slowly()))
      continue;
    std::vector<TrialAt> trials = group.trials;
    std::ranges::sort(trials, {}, [smallest = group.smallest.trial](const TrialAt& trial) {
      return std::pair(trial != smallest, trial);
    });
    if (symptom == Reply::Kind::kCrash)
      trials.resize(std::min<std::size_t>(trials.size(), kMostCrashesExamined));
    for (std::size_t turn = 0; turn < trials.size(); ++turn) turns.emplace_back(turn, trials[turn]);
  }
  std::ranges::stable_sort(turns, {}, [](const auto& entry) { return entry.first; });
  std::vector<TrialAt> order;
  std::set<TrialAt> taken;
  for (const auto& [turn, trial] : turns) {
    if (taken.insert(trial).second) order.push_back(trial);
  }
  return order;
}

class Examiner {
 public:
  Examiner(const Inquiry& inquiry, diagnose::Diagnosis& diagnosis, Examination& examination)
      : inquiry_(inquiry), diagnosis_(diagnosis), examination_(examination) {}

  void run(const Tally& tally) {
    const auto start = std::chrono::steady_clock::now();
    const double seconds = std::max(kLeastSeconds, kShareOfRun * inquiry_.costs.run_seconds);
    std::size_t sent = 0;
    for (const TrialAt& at : in_turns(tally, inquiry_)) {
      if (inquiry_.interrupted()) break;
      const bool first_of_a_group = sent < tally.standing.size();
      const bool full = failed_.size() >= kMostExamined || values_ + at.values > kMostValues;
      const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
      if (!first_of_a_group && (full || spent.count() > seconds)) continue;
      Trial trial = inquiry_.trial(at);
      if (trial.empty()) continue;
      double expected = 0;
      for (const Case& request : trial) expected += inquiry_.subject.expected_seconds(request);
      if (!first_of_a_group && expected > seconds / 8) continue;
      ++sent;
      if (!run_again(at, std::move(trial))) break;
    }
    diagnose();
  }

 private:
  // Returns false if the subject should be asked no more.
  bool run_again(const TrialAt& at, Trial trial) {
    std::vector<Reply> replies = ask(inquiry_.subject, trial);
    const bool alive = !replies.back().needs_restart() ||
                       (inquiry_.subject.restart() && replies.back().kind != Reply::Kind::kHang);
    std::vector<Failure> failures = inquiry_.waivers.assess(trial, replies).failures;
    values_ += at.values;
    places_.push_back(at);
    failed_.push_back({std::move(trial), std::move(replies), std::move(failures)});
    return alive;
  }

  void diagnose() {
    diagnosis_.study(failed_);
    for (std::size_t i = 0; i < failed_.size(); ++i) {
      for (const Failure& failure : failed_[i].failures) {
        const Seen seen{failed_[i].trial, failed_[i].replies, failure};
        Examined examined{places_[i], failure, diagnosis_.explain(seen)};
        if (examined.mistakes.empty())
          examined.symptom = diagnose::symptom_of(seen, inquiry_.plan.terms());
        examination_[failure.suspects.bits()].push_back(std::move(examined));
      }
    }
  }

  const Inquiry& inquiry_;
  diagnose::Diagnosis& diagnosis_;
  Examination& examination_;
  std::vector<diagnose::FailedTrial> failed_;
  std::vector<TrialAt> places_;
  std::uint64_t values_ = 0;
};

}  // namespace

void examine(const Tally& tally, const Inquiry& inquiry, diagnose::Diagnosis& diagnosis,
             Examination& examination) {
  Examiner(inquiry, diagnosis, examination).run(tally);
}

}  // namespace nucert::harness
