// Samplers that keep the right tokens, and return wrong values or lists beside them.
#include "harness/catalogue/changes.h"

namespace nucert::harness::catalogue {
namespace {

using RowKind = ReturnedRow::Kind;
using ValueEdit = std::function<void(Work&)>;

// The edit is made to the probabilities of the nucleus, once they sum to 1.
Fault misvaluing(std::string name, RowKind kind, const ValueEdit& edit,
                 Conditions conditions = {}) {
  return {std::move(name),
          {Op::kNucleus, Op::kSample},
          returning_row(kind, edit),
          Property::kReturnedValues,
          nullptr,
          conditions};
}

ValueEdit reweighing(const std::function<double(const Work&, std::size_t place)>& weight) {
  return [weight](Work& work) {
    const Work before = work;
    for (std::size_t place = 0; place < work.ranking.size(); ++place)
      work.probs[work.ranking[place]] = work.rounded(weight(before, place));
    work.renormalise(work.ranking);
  };
}

double share_at(const Work& work, std::size_t place) { return work.probs[work.ranking[place]]; }

void forget_to_renormalise(Work& work) {
  work.softmax_with(
      [&](double logit) { return work.exp((logit - work.top()) / work.temperature()); });
}

Fault mislisting(std::string name, std::size_t best, Point point,
                 const std::function<void(const Reply&, ListedLogprobs&)>& edit) {
  const Change change = [best, edit](Parts& parts) {
    listing_logprobs(best)(parts);
    parts.finish = [list = parts.finish, edit](const Case& request, Reply& reply) {
      list(request, reply);
      for (ListedLogprobs& listed : reply.listed) edit(reply, listed);
    };
  };
  return {std::move(name),
          {Op::kSample},
          change,
          Property::kLogProbability,
          like(kDefaultChain, point)};
}

}  // namespace

Faults value_faults() {
  const auto untempered = [](const Work& work, std::size_t place) {
    const double top = work.top();
    return std::exp(work.row[work.ranking[place]] - top);
  };
  const auto light_half = [](std::size_t least_size) {
    return reweighing([least_size](const Work& work, std::size_t place) {
      const bool light = work.ranking.size() >= least_size && 2 * place >= work.ranking.size();
      return share_at(work, place) * (light ? 0.98 : 1);
    });
  };
  return {
      misvaluing("probs-not-renormalised", RowKind::kProbs, forget_to_renormalise),
      misvaluing("probs-get-second-softmax", RowKind::kProbs,
                 reweighing([](const Work& work, std::size_t place) {
                   return std::exp(share_at(work, place));
                 })),
      misvaluing("probs-uniform", RowKind::kProbs,
                 reweighing([](const Work&, std::size_t) { return 1.0; })),
      misvaluing("logits-lose-temperature", RowKind::kLogits, reweighing(untempered)),
      misvaluing("light-half-short-by-0.02", RowKind::kWeights, light_half(2)),
      misvaluing("wide-light-half-short-by-0.02", RowKind::kProbs, light_half(2000),
                 {.least_row = 2049}),
      // The sorted values are scattered back to the tokens in order of ID.
      misvaluing("probs-left-sorted", RowKind::kProbs,
                 [](Work& work) {
                   const Work before = work;
                   std::ranges::sort(work.ranking);
                   for (std::size_t place = 0; place < work.ranking.size(); ++place)
                     work.probs[work.ranking[place]] = share_at(before, place);
                 }),
      mislisting("row-logprobs-right-only-where-drawn", 0, Point::kRaw,
                 [](const Reply& reply, ListedLogprobs& listed) {
                   for (Id id = 0; id < std::ssize(listed.values); ++id)
                     listed.values[id] -= std::ranges::count(reply.tokens, id) > 0 ? 0 : 0.02;
                 }),
      mislisting("row-logprobs-keep-cut-tokens", 0, Point::kFinal,
                 [](const Reply&, ListedLogprobs& listed) {
                   std::ranges::replace(listed.values, -INFINITY, -30);
                 }),
      mislisting("row-logprobs-lose-a-token", 0, Point::kFinal,
                 [](const Reply&, ListedLogprobs& listed) {
                   const auto key = [](double value) { return value == -INFINITY ? 1 : value; };
                   *std::ranges::min_element(listed.values, {}, key) = -INFINITY;
                 }),
      mislisting("top-logprobs-skip-the-best", 5, Point::kRaw,
                 [](const Reply&, ListedLogprobs& listed) {
                   if (listed.values.size() < 2) return;
                   listed.best->erase(listed.best->begin());
                   listed.values.erase(listed.values.begin());
                 }),
      mislisting("top-logprobs-ids-sorted", 5, Point::kRaw,
                 [](const Reply&, ListedLogprobs& listed) { std::ranges::sort(*listed.best); }),
  };
}

}  // namespace nucert::harness::catalogue
