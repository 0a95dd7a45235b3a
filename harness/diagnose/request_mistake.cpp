#include "harness/diagnose/request_mistake.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "harness/judge/request_check.h"

namespace nucert::harness::diagnose {

RequestMistake rewriting(Cause cause, const std::function<bool(Case&, Reply&)>& rewrite,
                         const std::function<std::optional<Case>(Prober&, std::size_t)>& probe) {
  constexpr std::size_t kProbes = 12;
  constexpr std::size_t kLeastExamples = 2;
  const auto reproduces = [rewrite](Case request, Reply reply, const Passes& passes) {
    return reply.kind == Reply::Kind::kAnswer && rewrite(request, reply) && passes(request, reply);
  };
  return {std::move(cause),
          [reproduces](const Seen& seen, const Passes& passes) {
            return reproduces(seen.request(), seen.reply(), passes) &&
                   !passes(seen.request(), seen.reply());
          },
          [reproduces, probe](Bench& bench) {
            for (std::size_t number = 0; number < kProbes; ++number) {
              const std::optional<Case> request = probe(bench.prober, number);
              if (!request) continue;
              const Reply reply = bench.subject.answer(*request);
              if (!reproduces(*request, reply, bench.passes)) return false;
              if (!bench.passes(*request, reply)) bench.examples.push_back({*request});
            }
            return bench.examples.size() >= kLeastExamples;
          }};
}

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

RequestMistake accepting_invalid_input(bool in_batch, bool answered) {
  return {{Mistake::kInvalidInputAccepted, "invalid input need not be refused"},
          [in_batch, answered](const Seen& seen, const Passes&) {
            return (seen.request().op == Op::kBatch) == in_batch &&
                   seen.failure.suspects.has(Property::kValidation) &&
                   seen.failure.symptom != Reply::Kind::kError &&
                   (seen.failure.symptom == Reply::Kind::kAnswer) == answered &&
                   refusal_of(seen.member()).has_value();
          },
          answered || in_batch ? nullptr : fails_on_one_flaw};
}

RequestMistakes observed_mistakes(const Terms& terms, const PropertyTable& properties) {
  const auto reported = [](Property property) {
    return
        [property](const Seen& seen, const Passes&) { return seen.failure.suspects.has(property); };
  };
  RequestMistakes mistakes = {{{Mistake::kInputOverwritten, "its inputs were its own to write to"},
                               reported(Property::kNoInputMutation)},
                              {{Mistake::kReadPastEnd, "an input went on past its end"},
                               reported(Property::kReadsInBounds)},
                              accepting_invalid_input(false, true),
                              accepting_invalid_input(false, false)};
  Terms rounding = terms;
  if (terms.level == Level::kExact) rounding.level = Level::kFaithful;
  rounding.max_error.reset();
  if (rounding != terms) {
    mistakes.push_back(
        {{Mistake::kOrdinaryRounding,
          "it rounded as plain floating point does, which these terms do not allow"},
         [rounding, &properties](const Seen& seen, const Passes&) {
           return assess(seen.trial, seen.replies, rounding, properties).failures.empty();
         }});
  }
  return mistakes;
}

}  // namespace nucert::harness::diagnose
