// Samplers that draw the right tokens, and report the wrong log-probability or kept set.
#include <numbers>

#include "harness/catalogue/changes.h"

namespace nucert::harness::catalogue {
namespace {

using enum Property;

constexpr Point kAfterTemperature = reference::point_after(Link::kTemperature);
constexpr Point kAfterEdits = reference::point_after(Link::kFrequencyPenalty);

Fault misreporting(std::string name, const Declare& declare, Change change,
                   Conditions conditions = {}) {
  return {std::move(name), kTokenOps, std::move(change), kLogProbability, declare, conditions};
}

Change taken_at(Point point) {
  return reading_input([point](Work& work) {
    if (work.settings.logprobs) work.settings.logprobs = point;
  });
}

Change reporting(const std::function<double(const Work&, Id)>& value) {
  return [value](Parts& parts) { parts.log_probability = value; };
}

Change distorting(const std::function<double(double)>& change) {
  return reporting(
      [change](const Work& work, Id token) { return change(work.logprobs.at(token)); });
}

// The sum runs over the 1,024 best tokens, and not the whole row.
void normalise_over_candidates(Work& work) {
  constexpr std::ptrdiff_t kCandidates = 1024;
  if (std::ssize(work.row) <= kCandidates) return;
  Values best = work.logprobs;
  std::ranges::nth_element(best, best.begin() + kCandidates, std::greater());
  double sum = 0;
  for (const double value : std::span(best).first(kCandidates)) sum += std::exp(value);
  for (double& value : work.logprobs) value = work.rounded(value - std::log(sum));
}

void report_first_row(Parts& parts) {
  after(parts.log_softmax, [place = watch_batches(parts), first = Values()](Work& work) mutable {
    if (place->row == 0) first = work.logprobs;
    if (first.size() == work.logprobs.size()) work.logprobs = first;
  });
}

// The reply's kept set is the ranking just after this stage.
Change reporting_kept_after(Hook hook) {
  return [hook](Parts& parts) {
    const auto kept = std::make_shared<std::vector<Id>>();
    after(parts.*hook, [kept](Work& work) { *kept = work.ranking; });
    parts.finish = [kept](const Case&, Reply& reply) { reply.kept = *kept; };
  };
}

}  // namespace

Faults log_probability_faults() {
  const Declare raw = like(engine_preset("vllm"), Point::kRaw);
  const Declare final = like(kDefaultChain, Point::kFinal);
  return {
      // The cuts mask tokens after the log-softmax, and nothing renormalises.
      misreporting("logprob-not-renormalised", final, taken_at(kAfterTemperature)),
      misreporting("logprob-misses-min-p", final, taken_at(reference::point_after(Link::kTopP))),
      misreporting("logprob-raw-for-final", final, taken_at(Point::kRaw)),
      // W(3,1) at a top_p of 0.5 reports 0, where the raw value is -0.288.
      misreporting("logprob-final-for-raw", raw, taken_at(Point::kFinal)),
      // The edits overwrite the buffer that was saved as raw.
      misreporting("raw-logprob-sees-bias", raw,
                   taken_at(reference::point_after(Link::kLogitBias))),
      misreporting("logprob-misses-frequency-penalty", like(engine_preset("mlx-lm"), kAfterEdits),
                   taken_at(reference::point_after(Link::kPresencePenalty))),
      misreporting("logprob-misses-temperature", like(engine_preset("sglang"), kAfterTemperature),
                   taken_at(reference::point_after(Link::kLogitBias))),
      misreporting("final-logprob-misses-late-temperature",
                   like(engine_preset("llama.cpp"), Point::kFinal),
                   taken_at(reference::point_after(Link::kMinP))),
      misreporting("logprob-without-log-sum", final, reporting([](const Work& work, Id token) {
                     return work.logprobs.at(token) - work.logprobs[work.ranking.front()];
                   })),
      misreporting("logprob-of-best-token", raw, reporting([](const Work& work, Id) {
                     return work.logprobs[work.ranking.front()];
                   })),
      // The token's place in the sorted row is used as an index into the unsorted one.
      misreporting("logprob-gathered-by-rank", raw, reporting([](const Work& work, Id token) {
                     return work.logprobs.at(std::ranges::find(work.ranking, token) -
                                             work.ranking.begin());
                   })),
      misreporting("greedy-raw-logprob-is-0", raw, reporting([](const Work& work, Id token) {
                     return work.settings.greedy() ? 0 : work.logprobs.at(token);
                   })),
      misreporting("logprob-in-base-2", final,
                   distorting([](double value) { return value * std::numbers::log2e; })),
      misreporting("logprob-in-bf16", raw,
                   distorting([](double value) { return round_to(Dtype::kBf16, value); })),
      misreporting("logprob-in-f16", final,
                   distorting([](double value) { return round_to(Dtype::kF16, value); })),
      // It shows on a token that a bias or the temperature lifts from far down.
      misreporting("logprob-floored-at-1e-10", raw,
                   distorting([](double value) { return std::max(value, std::log(1e-10)); })),
      misreporting("logprob-over-1024-candidates", raw,
                   following(&Parts::log_softmax, normalise_over_candidates), {.least_row = 1025}),
      {"logprob-a-step-late", kLoopOps, finishing([](const Case&, Reply& reply) {
         std::shift_right(reply.logprobs.begin(), reply.logprobs.end(), 1);
       }),
       kLogProbability, raw},
      {"logprob-of-eos-is-0", kLoopOps, finishing([](const Case& request, Reply& reply) {
         if (!reply.logprobs.empty() && reply.tokens.back() == request.eos_token_id)
           reply.logprobs.back() = 0;
       }),
       kLogProbability, raw},
      {"logprobs-one-short",
       kTokenOps,
       finishing([](const Case&, Reply& reply) {
         if (reply.logprobs.size() > 1) reply.logprobs.pop_back();
       }),
       {},
       raw},
      {"batch-reports-first-logprobs",
       kBatchedOps - EnumSet{Op::kNucleus},
       report_first_row,
       {},
       raw},
      {"kept-set-misses-min-p",
       {Op::kSample, Op::kSampleSeeded},
       reporting_kept_after(&Parts::cut),
       {},
       final},
  };
}

}  // namespace nucert::harness::catalogue
