// The slot engine's sampler.
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "harness/catalogue/slot_engine.h"

namespace nucert::harness::catalogue {
namespace {

std::map<Id, double> counts_in_history(const Settings& settings, Reads reads) {
  Tokens history = reads == Reads::kAll ? settings.prompt_tokens : Tokens();
  history.insert(history.end(), settings.output_tokens.begin(), settings.output_tokens.end());
  const std::int64_t window = settings.history.window;
  if (window > 0 && window < std::ssize(history))
    history.erase(history.begin(), history.end() - window);
  std::map<Id, double> counts;
  for (const Id token : history) ++counts[token];
  return counts;
}

Values normalised_exp(Values logits) {
  const double top = std::ranges::max(logits);
  for (double& value : logits) value = std::exp(value - top);
  const double sum = std::accumulate(logits.begin(), logits.end(), 0.0);
  for (double& value : logits) value /= sum;
  return logits;
}

// `keeps` is given a token's rank, its probability over the largest, and the mass before it.
template <class Keeps>
void cut_ranking(Values& logits, const Keeps& keeps) {
  const Values probs = normalised_exp(logits);
  std::vector<std::size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](std::size_t id) { return logits[id]; });
  double mass = 0;
  for (std::size_t rank = 1; rank < order.size(); ++rank) {
    mass += probs[order[rank - 1]];
    if (!keeps(static_cast<std::int64_t>(rank), probs[order[rank]] / probs[order[0]], mass))
      logits[order[rank]] = -INFINITY;
  }
}

void run_link(Link link, Values& logits, const Settings& settings) {
  const auto penalise = [&](bool on, Reads reads, const auto& penalised) {
    if (!on) return;
    for (const auto& [token, count] : counts_in_history(settings, reads))
      logits.at(token) = penalised(logits.at(token), count);
  };
  const auto cut = [&](bool on, const auto& keeps) {
    if (on) cut_ranking(logits, keeps);
  };
  switch (link) {
    case Link::kLogitBias:
      for (const Bias& entry : settings.logit_bias) logits.at(entry.token) += entry.bias;
      return;
    case Link::kRepetitionPenalty:
      return penalise(settings.repetition_penalty != 1, settings.history.repetition_penalty,
                      [by = settings.repetition_penalty](double logit, double) {
                        return logit > 0 ? logit / by : logit * by;
                      });
    case Link::kPresencePenalty:
      return penalise(settings.presence_penalty != 0, settings.history.presence_penalty,
                      [&](double logit, double) { return logit - settings.presence_penalty; });
    case Link::kFrequencyPenalty:
      return penalise(
          settings.frequency_penalty != 0, settings.history.frequency_penalty,
          [&](double logit, double count) { return logit - settings.frequency_penalty * count; });
    case Link::kTemperature:
      for (double& logit : logits) logit /= settings.temperature > 0 ? settings.temperature : 1;
      return cut(settings.temperature == 0, [](std::int64_t, double, double) { return false; });
    case Link::kTopK:
      return cut(settings.top_k > 0,
                 [&](std::int64_t rank, double, double) { return rank < settings.top_k; });
    case Link::kTopP:
      return cut(settings.top_p < 1,
                 [&](std::int64_t, double, double mass) { return mass < settings.top_p; });
    case Link::kMinP:
      return cut(settings.min_p > 0,
                 [&](std::int64_t, double ratio, double) { return ratio >= settings.min_p; });
  }
}

}  // namespace

Values chain_probs(Values logits, const Settings& settings) {
  for (const Link link : settings.chain) {
    // A fault may have masked every token. Token 0 then comes, as it does from an argmax.
    if (std::isinf(std::ranges::max(logits))) logits.front() = 0;
    run_link(link, logits, settings);
  }
  return normalised_exp(std::move(logits));
}

}  // namespace nucert::harness::catalogue
