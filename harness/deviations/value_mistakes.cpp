// Mistakes in the values that a filter returns, when the set that it keeps may be right.
#include <algorithm>
#include <cmath>

#include "harness/deviations/table.h"
#include "harness/judge/returned_values.h"
#include "harness/links/links.h"

namespace nucert::harness::diagnose {
namespace {

// It changes the question to the one that the values answer, or what they are taken for.
using Misreading = void (*)(Variant&, ReturnedRow&);

bool values_fit(const Case& request, const Reply& reply, const Terms& terms, Misreading misread) {
  if (!reply.returned || reply.returned->values.size() != request.rows.front().size()) return false;
  Variant variant = as_asked({request}, terms);
  ReturnedRow returned = *reply.returned;
  misread(variant, returned);
  return variant.is_valid() &&
         !check_returned_values({variant.row, variant.settings, variant.dtype, variant.terms},
                                returned, reply.kept.value_or(reply.tokens))
              .mismatch;
}

// Everyday rows must show it too, since on two or three tokens one mistake can pass for another.
bool shows_on_probes(Bench& bench, const Terms& terms, Misreading misread) {
  constexpr std::size_t kProbes = 6;
  for (std::size_t number = 0; number < kProbes; ++number) {
    Probe probe =
        everyday_probe(number, links_offered(terms.subject) & EnumSet{Link::kTemperature});
    probe.tokens = 1;
    const std::optional<Case> request = bench.prober.request_for(bench.prober.question(probe));
    if (!request) continue;
    const Reply reply = bench.subject.answer(*request);
    if (!reply.returned) continue;
    if (!values_fit(*request, reply, terms, misread)) return false;
    if (!values_fit(*request, reply, terms, [](Variant&, ReturnedRow&) {}))
      bench.examples.push_back({*request});
  }
  return !bench.examples.empty();
}

void as_weights(Variant& /*variant*/, ReturnedRow& returned) {
  if (returned.kind == ReturnedRow::Kind::kProbs) returned.kind = ReturnedRow::Kind::kWeights;
}

void untempered(Variant& variant, ReturnedRow& /*returned*/) {
  if (!variant.settings.greedy()) variant.settings.temperature = 1;
}

void uniform(Variant& variant, ReturnedRow& /*returned*/) {
  std::ranges::fill(variant.row, 0);
  variant.settings = {};
}

// The final probabilities of the tokens that it kept become logits.
void softmax_again(Variant& variant, ReturnedRow& returned) {
  const Ranking ranking(variant);
  std::ranges::fill(variant.row, -INFINITY);
  double total = 0;
  for (std::size_t place = 0; place < ranking.ids.size(); ++place) {
    const Id id = ranking.ids[place];
    if (returned.values[id] != returned.mask()) total += variant.row[id] = ranking.weights[place];
  }
  for (double& value : variant.row) value /= total;
  variant.settings = {};
  variant.terms.least_tolerance = std::max(variant.terms.least_tolerance, ranking.tolerance);
}

}  // namespace

Deviations value_mistakes(const Terms& terms) {
  const auto mistake = [&](Cause cause, Misreading misread) {
    return beyond_steps(
        Deviation::Stage::kRequest, std::move(cause),
        [terms, misread](const Seen& seen, const Passes&) {
          if (seen.failure.check != Check::kValues) return false;
          return std::ranges::any_of(
              answers_behind(seen.trial, seen.replies, seen.failure), [&](const Answer& answer) {
                return values_fit(answer.request, answer.reply, terms, misread);
              });
        },
        [terms, misread](Bench& bench) { return shows_on_probes(bench, terms, misread); });
  };
  return {mistake({"values-not-renormalised", "probabilities need not sum to 1 after the cut"},
                  as_weights),
          mistake({"values-untempered", "the temperature moved the cut, and not the values"},
                  untempered),
          mistake({"values-uniform", "every token that stays had the same value"}, uniform),
          mistake({"values-softmax-twice",
                   "the final probabilities were logits, and got another softmax"},
                  softmax_again)};
}

}  // namespace nucert::harness::diagnose
