#include "certify/explain/reproducer.h"

#include <algorithm>

#include "harness/model/adapter_batch.h"

namespace nucert::harness {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kReruns = 3;
constexpr std::size_t kMostHistoryValues = 20'000'000;
// Starting a process costs as much as many calls, and each hang is waited for.
const ShrinkBudget kRestartingBudget = {.calls = 600};
const ShrinkBudget kHangBudget = {.calls = 200, .time = std::chrono::seconds(6)};
constexpr std::uint64_t kTrialsSearchedForShorter = 10000;

// A trial that fails 8 times running passes with a chance below a half, but for one trial in 256.
// Eight times as much of it then passes with a chance below 1 in 256.
constexpr int kSureReruns = 8;
constexpr std::int64_t kGrowth = 8;
// A subject that is quick enough is run this often, which shows one that passes 1 time in 50.
constexpr int kCheapReruns = 200;
constexpr std::chrono::milliseconds kCheapTime{200};
constexpr std::size_t kMostCopies = 4096;
constexpr std::int64_t kMostReproducerTokens = std::int64_t{1} << 21;
constexpr std::size_t kMostReproducerValues = 4'000'000;
constexpr double kMostReproducerSeconds = 30;

bool same_replies(const std::vector<Reply>& a, const std::vector<Reply>& b) {
  return std::ranges::equal(a, b, [](const Reply& one, const Reply& other) {
    return one.kind == other.kind && one.tokens == other.tokens &&
           same_replies(one.replies, other.replies);
  });
}

// Nothing if no request asks for seeded tokens from one row, or if they would be too many.
std::optional<Trial> with_more_tokens(Trial trial) {
  bool grew = false;
  for (Case& request : trial) {
    for (Case& member : request.members()) {
      if (member.op != Op::kSampleSeeded) continue;
      member.count *= kGrowth;
      if (member.count > kMostReproducerTokens) return std::nullopt;
      grew = true;
    }
  }
  return grew ? std::optional(std::move(trial)) : std::nullopt;
}

// The judge counts the tokens of one seed once, so copies that are to add to a count get their own.
std::optional<Trial> with_more_copies(const Trial& trial, bool new_seeds) {
  if (trial.size() * kGrowth > kMostCopies || value_count(trial) * kGrowth > kMostReproducerValues)
    return std::nullopt;
  Trial copies;
  for (std::int64_t copy = 0; copy < kGrowth; ++copy) {
    for (Case request : trial) {
      for (Case& member : request.members()) {
        if (new_seeds && member.seeded() && member.seed >= 0)
          member.seed ^= (copy * static_cast<std::int64_t>(trial.size())) << 16;
      }
      copies.push_back(std::move(request));
    }
  }
  return copies;
}

// A request without a seed cannot be run again as it was, and would look flaky. Nothing if the one
// that failed has a seed.
std::optional<Trial> with_seeds(const Finding& finding) {
  if (Seen{finding.counterexample, {}, finding.failure}.member().seed >= 0) return std::nullopt;
  Trial trial = finding.counterexample;
  for (Case& request : trial) {
    for (Case& member : request.members()) {
      if (member.seed < 0) member.seed = -(member.seed + 1);
    }
  }
  return trial;
}

// The seeds keep their distances, on which a fault may depend.
Trial with_other_seeds(Trial trial, std::int64_t turn) {
  constexpr std::int64_t kStride = 104729;  // A prime above the number of requests.
  for (Case& one : trial) {
    for (ScenarioRequest& request : one.scenario.requests) {
      if (request.seed) request.seed = (*request.seed + turn * kStride) & INT32_MAX;
    }
  }
  return trial;
}

}  // namespace

Reproducer::Reproducer(const Inquiry& inquiry, bool cut_short)
    : inquiry_(inquiry),
      subject_(inquiry.subject),
      terms_(inquiry.plan.terms()),
      unsent_to_search_(cut_short ? kTrialsSearchedForShorter : 0) {}

bool Reproducer::demonstrate(Finding& finding, const std::vector<Trial>& trials,
                             const IsWanted& wanted, ShrinkBudget budget) {
  wanted_ = wanted;
  for (const Trial& given : trials) {
    // The verdict's test of frequencies needs more tokens than the diagnosis's.
    std::optional<Trial> trial = given;
    for (int growths = 0; trial && growths < 3; ++growths) {
      if (std::optional<Failure> failure = show(*trial, Start::kAfreshIfCheap)) {
        // An error that comes by chance fits any mistake that predicts one.
        if (failure->symptom == Reply::Kind::kError &&
            failures_in_reruns(*trial, kReruns) < kReruns)
          break;
        finding.counterexample = std::move(*trial);
        finding.failure = std::move(*failure);
        symptom_ = finding.failure.symptom;
        if (symptom_ == Reply::Kind::kCrash && inquiry_.starts_slowly()) return true;
        shrink_with(finding, Start::kAsItIs, Start::kAfreshIfCheap, std::move(budget));
        make_reliable(finding);
        return true;
      }
      const bool loop = trial->front().op == Op::kGenerateSeeded;
      trial = loop ? with_more_copies(*trial, true) : with_more_tokens(std::move(*trial));
      if (trial && seconds_for(*trial) > kMostReproducerSeconds) break;
    }
  }
  return false;
}

void Reproducer::pursue(Finding& finding, const Charge& charge, Properties other_charges,
                        const IsWanted& wanted) {
  symptom_ = finding.failure.symptom;
  // Shrinking must slide neither to another fault nor to a case that reads like one.
  for (const Property other : Properties::all().members())
    other_charges.add_if(other, info(other).specificity > info(charge.property).specificity);
  wanted_ = [this, wanted, common = charge.common,
             unwanted = other_charges - finding.failure.suspects](const Seen& seen) {
    const Properties suspects = seen.failure.suspects;
    return suspects.has_any(common) && !suspects.has_any(unwanted) &&
           seen.failure.symptom == symptom_ && wanted(seen);
  };
  // Nearly every scenario has neighbours or drafts, so all its failures may have only those in
  // common. Shrinking is left free to find out whether they matter.
  const bool in_scenario = finding.counterexample[finding.failure.case_index].op == Op::kScenario;
  if (in_scenario) {
    wanted_ = [this, wanted, check = finding.failure.check](const Seen& seen) {
      const bool alike = seen.failure.check == check ||
                         (kCountChecks.has(check) && kCountChecks.has(seen.failure.check));
      return alike && seen.failure.symptom == symptom_ && wanted(seen);
    };
  }
  const bool hang = symptom_ == Reply::Kind::kHang;
  if ((hang || symptom_ == Reply::Kind::kCrash) && !subject_.restart()) return;
  if (std::optional<Trial> seeded = with_seeds(finding)) {
    std::optional<Failure> failure = show(*seeded, Start::kAsItIs);
    if (!failure) {
      finding.failure.got += "; that was without a seed, and one try with a seed did not fail";
      return;
    }
    finding.counterexample = std::move(*seeded);
    finding.failure = std::move(*failure);
  }

  const int reruns = hang ? 1 : kReruns;
  const int failures = failures_in_reruns(finding.counterexample, reruns);
  if (failures == reruns &&
      shrink_finding(finding, in_scenario ? Properties::all() : charge.common)) {
    // It fails by itself.
  } else if (unstable_) {
    finding.property = *unstable_;
  } else if ((failures > 0 && failures < reruns) || !find_history(finding, *charge.first)) {
    finding.property = Property::kRepeatability;
    make_reliable(finding);
    finding.failure.got +=
        "; but it failed in only " + std::to_string(failures) + " of " + std::to_string(reruns) +
        " re-runs, so the subject is flaky" +
        (inquiry_.starts_slowly() || subject_.restart()
             ? ""
             : ", or depends on earlier calls: without a restart, they look alike");
  }
  if (finding.property == Property::kRepeatability ||
      finding.property == Property::kCallIndependence)
    unstable_ = finding.property;
}

std::optional<Failure> Reproducer::show(const Trial& trial, Start start) {
  if (start == Start::kAfresh || (start == Start::kAfreshIfCheap && !inquiry_.starts_slowly()))
    subject_.restart();
  replies_ = ask(subject_, trial);
  if (replies_.back().needs_restart()) subject_.restart();
  // A history is only there to set the scene, so just its last case is judged.
  const std::size_t skipped = last_only_ ? trial.size() - 1 : 0;
  if (replies_.size() <= skipped) return std::nullopt;
  Assessment assessment = last_only_
                              ? inquiry_.waivers.assess({trial.back()}, std::span(replies_).last(1))
                              : inquiry_.waivers.assess(trial, replies_);
  for (Failure& failure : assessment.failures) {
    failure.case_index += skipped;
    // The text of an error has it already.
    if (const Reply& reply = replies_[failure.case_index];
        reply.kind == Reply::Kind::kAnswer && was_batched_by_adapter(reply))
      failure.got += "; " + reply.why;
    if (last_only_ ? failure.symptom == symptom_ : wanted_({trial, replies_, failure}))
      return std::move(failure);
  }
  return std::nullopt;
}

double Reproducer::seconds_for(const Trial& trial) const {
  double seconds = 0;
  for (const Case& request : trial) seconds += subject_.expected_seconds(request);
  return seconds;
}

int Reproducer::failures_in_reruns(const Trial& trial, int reruns) {
  int failures = 0;
  for (int run = 0; run < reruns; ++run) failures += show(trial, Start::kAfreshIfCheap) ? 1 : 0;
  return failures;
}

// Returns whether the result was confirmed.
bool Reproducer::shrink_with(Finding& finding, Start each, Start last, ShrinkBudget budget) {
  // To give up on an answer is to restart the subject.
  subject_.hurry(symptom_ == Reply::Kind::kHang || !inquiry_.starts_slowly());
  budget.affords = [&](const Trial& trial) {
    return seconds_for(trial) <= std::max(seconds_for(finding.counterexample), 1.0);
  };
  // Choosing among many requests can gather seeds on which even an honest engine's counts look
  // wrong. So a count must also fail on seeds that were not chosen.
  const bool counts_requests =
      kCountChecks.has(finding.failure.check) && finding.counterexample.back().op == Op::kScenario;
  std::int64_t tries = 0;
  const auto still_fails = [&](const Trial& trial) {
    return show(trial, each) && (!counts_requests || show(with_other_seeds(trial, ++tries), each));
  };
  const Trial small = shrink(finding.counterexample, terms_, still_fails, std::move(budget));
  subject_.hurry(false);
  std::optional<Failure> failure = show(small, last);
  if (!failure) return false;
  finding.counterexample = small;
  finding.failure = std::move(*failure);
  return true;
}

bool Reproducer::is_long(const Trial& trial) const {
  const std::size_t few = std::max(kFewTokens, terms_.subject.least_vocab);
  return std::ranges::any_of(trial,
                             [&](const Case& request) { return request.longest_row() > few; });
}

// Dropping tokens moves the boundaries that a case was aimed at. So a run that stopped early looks
// first among the short cases that it did not get to.
void Reproducer::take_shorter_from_plan(Finding& finding) {
  subject_.hurry(!inquiry_.starts_slowly());
  const Clock::time_point deadline = Clock::now() + ShrinkBudget().time;
  for (std::uint64_t index = 0; index < unsent_to_search_ && Clock::now() < deadline; ++index) {
    const Trial trial = inquiry_.trial({index});
    if (trial.empty() || (trial.size() > 1 && !finding.failure.across_cases) || is_long(trial) ||
        !show(trial, Start::kAsItIs))
      continue;
    if (std::optional<Failure> failure = show(trial, Start::kAfreshIfCheap)) {
      finding.counterexample = trial;
      finding.failure = std::move(*failure);
    }
    break;
  }
  subject_.hurry(false);
}

// Returns false if a subject that had not been restarted fails no more once it is.
bool Reproducer::shrink_finding(Finding& finding, Properties suspects) {
  Trial& trial = finding.counterexample;
  if (!finding.failure.across_cases && trial.size() > 1) {
    const Trial alone = {trial[finding.failure.case_index]};
    if (!show(alone, Start::kAfreshIfCheap)) {
      trial.resize(finding.failure.case_index + 1);
      shrink_history(finding);
      return true;
    }
    trial = alone;
    finding.failure.case_index = 0;
  }
  if (is_long(trial)) take_shorter_from_plan(finding);
  if (symptom_ == Reply::Kind::kHang || symptom_ == Reply::Kind::kCrash) {
    shrink_with(finding, Start::kAsItIs, Start::kAfresh,
                symptom_ == Reply::Kind::kHang ? kHangBudget : kRestartingBudget);
  } else if (!shrink_with(finding, Start::kAsItIs, Start::kAfresh, {})) {
    // Earlier attempts had left something behind that helped the failure along.
    if (!shrink_with(finding, Start::kAfresh, Start::kAfresh, kRestartingBudget) &&
        inquiry_.starts_slowly())
      return false;
  }
  // A circumstance that shrinking could remove was not the cause.
  finding.property = likeliest(suspects & finding.failure.suspects);
  if (symptom_ == Reply::Kind::kHang ||
      (symptom_ == Reply::Kind::kCrash && inquiry_.starts_slowly()))
    return true;
  const bool flaky = failures_in_reruns(trial, kReruns - 1) < kReruns - 1;
  make_reliable(finding);
  if (flaky) {
    finding.property = Property::kRepeatability;
    finding.failure.got += "; but not on every re-run, so the subject is flaky";
  }
  return true;
}

void Reproducer::shrink_history(Finding& finding) {
  finding.property = Property::kCallIndependence;
  last_only_ = true;
  shrink_with(finding, Start::kAfresh, Start::kAfresh,
              symptom_ == Reply::Kind::kHang ? kHangBudget : kRestartingBudget);
  last_only_ = false;
}

// Replays ever more of what the subject had been sent before it first failed.
bool Reproducer::find_history(Finding& finding, const Occurrence& occurrence) {
  Trial trial = inquiry_.trial(occurrence.trial);
  trial.resize(occurrence.failure.case_index + 1);
  const Reply::Kind pursued = std::exchange(symptom_, occurrence.failure.symptom);
  last_only_ = true;
  bool found = false;
  for (std::uint64_t back = 0;
       !found && back < occurrence.history && value_count(trial) < kMostHistoryValues;) {
    Trial longer;
    const std::uint64_t further = std::min(4 * back + 1, occurrence.history);
    for (std::uint64_t steps = further; steps > back; --steps) {
      for (Case& earlier : inquiry_.trial({occurrence.trial.index - steps * occurrence.stride}))
        longer.push_back(std::move(earlier));
    }
    trial.insert(trial.begin(), std::make_move_iterator(longer.begin()),
                 std::make_move_iterator(longer.end()));
    back = further;
    found = true;
    for (int run = 0; found && run <= (inquiry_.starts_slowly() ? 1 : kReruns); ++run)
      found = show(trial, Start::kAfresh).has_value();
  }
  last_only_ = false;
  if (!found) {
    symptom_ = pursued;
    return false;
  }
  finding.failure = occurrence.failure;
  finding.failure.case_index = trial.size() - 1;
  finding.counterexample = std::move(trial);
  shrink_history(finding);
  return true;
}

// A subject whose answers vary may pass a shrunk trial by luck. So the trial asks for more tokens,
// or is repeated, until it fails every time, and then once more for a margin.
void Reproducer::make_reliable(Finding& finding) {
  if (symptom_ == Reply::Kind::kHang) return;
  bool varied = false;
  const auto always_fails = [&](const Trial& trial) {
    const Clock::time_point start = Clock::now();
    std::vector<Reply> first;
    for (int run = 0; run < kCheapReruns; ++run) {
      const bool enough = run >= (varied ? kSureReruns : kReruns);
      const std::chrono::duration<double> spent = Clock::now() - start;
      if ((enough && (spent > kCheapTime || varied)) ||
          (run > 1 && spent.count() > kMostReproducerSeconds))
        break;
      std::optional<Failure> failure = show(trial, Start::kAsItIs);
      if (run == 0) first = replies_;
      varied = varied || !failure || !same_replies(first, replies_);
      if (!failure) return false;
      finding.counterexample = trial;
      finding.failure = std::move(*failure);
    }
    return true;
  };
  const Trial given = finding.counterexample;
  const bool statistical = finding.failure.suspects.has(Property::kFrequencies);
  const bool sure = always_fails(given);
  if (!varied) return;
  for (const bool by_tokens : {true, false}) {
    Trial trial = given;
    bool was_sure = sure;
    // More tokens do not help if it is the request as a whole that is flaky.
    for (int growths = 0; !by_tokens || (growths < 4 && symptom_ == Reply::Kind::kAnswer);
         ++growths) {
      std::optional<Trial> more =
          by_tokens ? with_more_tokens(trial) : with_more_copies(trial, statistical);
      if (!more || seconds_for(*more) > kMostReproducerSeconds) break;
      trial = std::move(*more);
      const bool is_sure = always_fails(trial);
      if (was_sure && is_sure) return;
      was_sure = is_sure;
    }
  }
}

}  // namespace nucert::harness
