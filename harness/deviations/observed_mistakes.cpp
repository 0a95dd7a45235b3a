// Mistakes that are seen directly, and need no theory of the sampler.
#include <algorithm>
#include <array>
#include <cmath>

#include "harness/deviations/table.h"
#include "harness/judge/request_check.h"

namespace nucert::harness::diagnose {
namespace {

// An invalid request may crash a sampler that its valid twin crashes too. So everyday requests,
// each with one flaw, must show it.
bool fails_on_one_flaw(Bench& bench) {
  using Flaw = void (*)(Case&);
  constexpr std::array<Flaw, 6> kFlaws = {
      [](Case& request) { request.rows[0][1] = NAN; },
      [](Case& request) { request.rows[0][1] = INFINITY; },
      [](Case& request) {
        std::ranges::fill(request.rows[0], reference::mask_value(request.settings.input));
      },
      [](Case& request) { request.rows[0].clear(); },
      [](Case& request) { request.settings.top_p = 0; },
      [](Case& request) { request.settings.top_p = 2; }};
  return std::ranges::any_of(kFlaws, [&](Flaw add_flaw) {
    Probe probe = everyday_probe(0, {});
    probe.tokens = 1;
    std::optional<Case> request = bench.prober.request_for(bench.prober.question(probe));
    if (!request || bench.subject.answer(*request).kind != Reply::Kind::kAnswer) return false;
    add_flaw(*request);
    return bench.subject.answer(*request).needs_restart();
  });
}

}  // namespace

Deviation accepting_invalid_input(bool in_batch, bool answered) {
  using Stage = Deviation::Stage;
  return beyond_steps(
      in_batch ? Stage::kRequest : Stage::kApart,
      {"invalid-input-accepted", "invalid input need not be refused"},
      [in_batch, answered](const Seen& seen, const Passes&) {
        return (seen.request().op == Op::kBatch) == in_batch &&
               seen.failure.suspects.has(Property::kValidation) &&
               seen.failure.symptom != Reply::Kind::kError &&
               (seen.failure.symptom == Reply::Kind::kAnswer) == answered &&
               refusal_of(seen.member()).has_value();
      },
      answered || in_batch ? nullptr : fails_on_one_flaw);
}

Deviations observed_mistakes(const Terms& terms, const PropertyTable& properties) {
  const auto reported = [](Cause cause, Check check) {
    return beyond_steps(
        Deviation::Stage::kApart, std::move(cause),
        [check](const Seen& seen, const Passes&) { return seen.failure.check == check; });
  };
  Deviations mistakes = {
      reported({"input-overwritten", "its inputs were its own to write to"}, Check::kInputs),
      reported({"read-past-end", "an input went on past its end"}, Check::kReads),
      reported({"noise-at-its-end", "a random number could never be at an end of its range"},
               Check::kExtremeNoise),
      accepting_invalid_input(false, true), accepting_invalid_input(false, false)};
  Terms rounding = terms;
  if (terms.level == Level::kExact) rounding.level = Level::kFaithful;
  rounding.max_error.reset();
  if (rounding != terms) {
    mistakes.push_back(beyond_steps(
        Deviation::Stage::kApart,
        {"ordinary-rounding",
         "it rounded as plain floating point does, which these terms do not allow"},
        [rounding, &properties](const Seen& seen, const Passes&) {
          // Another fault of the trial, such as a write to an input, must not hide this one.
          const Excuser all = [](const Seen&) { return Excuse{Excuse::Kind::kLaw}; };
          return std::ranges::none_of(
              assess(seen.trial, seen.replies, rounding, properties, all).excused,
              [&](const Failure& failure) { return failure.check == seen.failure.check; });
        }));
  }
  return mistakes;
}

}  // namespace nucert::harness::diagnose
