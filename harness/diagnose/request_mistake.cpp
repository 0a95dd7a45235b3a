#include "harness/diagnose/request_mistake.h"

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

RequestMistake accepting_invalid_input(bool in_batch) {
  return {{Mistake::kInvalidInputAccepted, "invalid input need not be refused"},
          [in_batch](const Seen& seen, const Passes&) {
            return (seen.request().op == Op::kBatch) == in_batch &&
                   seen.failure.suspects.has(Property::kValidation) &&
                   seen.failure.symptom != Reply::Kind::kError &&
                   refusal_of(seen.member()).has_value();
          }};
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
                              accepting_invalid_input(false)};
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
