#include "certify/run/trials.h"

#include <algorithm>
#include <bit>

namespace nucert::harness {
namespace {

// One failure says little about its cause, so even --fail-fast looks a little further.
constexpr std::uint64_t kFailFastFailures = 24;
constexpr std::uint64_t kFailFastTrials = 400;
// Each crash costs a restart, and each hang a whole timeout.
constexpr std::uint64_t kMostCrashes = 12;

bool has_unwaived(const Assessment& assessment, Properties waived) {
  return std::any_of(assessment.failures.begin(), assessment.failures.end(),
                     [&](const Failure& failure) { return !failure.suspects.has_any(waived); });
}

// More departures excuse more, so supersets of an excusing set need not be tried, and nothing need
// be if all of them together fail.
void narrow_excuses(DepartureSets& excusing, const Trial& trial, std::span<const Reply> replies,
                    Terms terms, Properties waived) {
  const Departures already = terms.allowed;
  const auto excuses = [&](std::size_t bits) {
    terms.allowed = already | Departures::from_bits(bits);
    return !has_unwaived(assess(trial, replies, terms), waived);
  };
  if (excusing.none() || !excuses(excusing.size() - 1)) {
    excusing.reset();
    return;
  }
  excusing.reset(0);
  std::vector<std::size_t> enough;
  for (std::size_t bits = 1; bits < excusing.size(); ++bits) {
    if (!excusing[bits] || std::any_of(enough.begin(), enough.end(), [&](std::size_t subset) {
          return (bits & subset) == subset;
        }))
      continue;
    excusing[bits] = excuses(bits);
    if (excusing[bits]) enough.push_back(bits);
  }
}

void count(Counts& counts, Source source, const Trial& trial, const Assessment& assessment) {
  for (const Property property : assessment.reached.members()) {
    const auto index = static_cast<std::size_t>(property);
    ++counts.cases[index];
    counts.draws[index] += assessment.draws[index];
  }
  SourceCounts& from = counts.sources[static_cast<std::size_t>(source)];
  ++from.sent;
  from.failed += assessment.failures.empty() ? 0 : 1;
  from.unsupported += assessment.unsupported > 0 ? 1 : 0;
  std::size_t longest = 1;
  for (const Case& request : trial) longest = std::max(longest, request.longest_row());
  double& error =
      counts
          .error_by_length[std::min<std::size_t>(std::bit_width(longest - 1), kLengthClasses - 1)];
  if (assessment.unsupported == 0) error = std::max(error, assessment.worst_error);
  counts.smallest_bias = std::min(counts.smallest_bias, assessment.smallest_bias);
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
        } else if (should_stop() || (options_.proceed && !options_.proceed(*planned.trial))) {
          tally_.cut_short = true;
          break;
        } else {
          try_trial(index, planned.source, *planned.trial);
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
    return lost_ || crashes_ >= kMostCrashes || (options_.fail_fast && seen_enough);
  }

  void try_trial(std::uint64_t index, Source source, const Trial& trial) {
    const std::vector<Reply> replies = ask(subject_, trial);
    const Assessment assessment = assess(trial, replies, plan_.terms());
    count(tally_.counts, source, trial, assessment);
    for (const Failure& failure : assessment.failures) {
      const Occurrence occurrence{index, value_count(trial), history_, slice_.stride, failure};
      tally_.add(FailureGroup{1, occurrence, occurrence});
    }
    const bool failed = has_unwaived(assessment, options_.waived);
    if (failed)
      narrow_excuses(tally_.counts.excusing, trial, replies, plan_.terms(), options_.waived);
    failures_ += failed ? 1 : 0;
    trials_since_failure_ += failures_ > 0 ? 1 : 0;

    if (!replies.back().needs_restart()) return;
    // Hangs that are waived may be many, so the rest are not waited for in full.
    if (replies.back().kind == Reply::Kind::kHang) subject_.hurry(true);
    if (failed) crashes_ += replies.back().kind == Reply::Kind::kHang ? kMostCrashes : 1;
    lost_ = crashes_ < kMostCrashes && !subject_.restart();
    history_ = ~std::uint64_t{0};  // The loop's increment makes it 0.
  }

  const Plan& plan_;
  Subject& subject_;
  Slice slice_;
  const TrialOptions& options_;
  Tally tally_;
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
