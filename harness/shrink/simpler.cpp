#include "harness/shrink/simpler.h"

#include <cmath>
#include <numeric>

#include "harness/shrink/shrink.h"

namespace nucert::harness {

bool identical(Trial a, Trial b) {
  const auto replace_nan = [](double& value) {
    value = std::isnan(value) ? -0x1.23456789p999 : value;
  };
  for (Trial* trial : {&a, &b}) {
    for (Case& request : *trial) {
      for (Case& member : request.members()) {
        for (Values& row : member.rows) std::for_each(row.begin(), row.end(), replace_nan);
        std::for_each(member.draws.begin(), member.draws.end(), replace_nan);
        for (Bias& entry : member.settings.logit_bias) replace_nan(entry.bias);
        for (const Link link : Chain()) {
          double value = reference::rule_of(link).value(member.settings);
          if (!std::isnan(value)) continue;
          replace_nan(value);
          reference::rule_of(link).set(member.settings, value);
        }
      }
    }
  }
  return a == b;
}

void remove_tokens(Case& request, std::size_t first, std::size_t count) {
  const auto length = static_cast<Id>(request.longest_row());
  for (Values& row : request.rows) erase_range(row, first, count);
  const auto removed = [&](Id id) {
    return id >= static_cast<Id>(first) && id < static_cast<Id>(first + count);
  };
  const auto renumber = [&](Id& id) {
    id -= id >= static_cast<Id>(first + count) ? static_cast<Id>(count) : 0;
  };
  Settings& settings = request.settings;
  std::erase_if(settings.logit_bias, [&](const Bias& entry) { return removed(entry.token); });
  for (Bias& entry : settings.logit_bias) renumber(entry.token);
  for (std::vector<Id>* tokens : {&settings.prompt_tokens, &settings.output_tokens}) {
    std::erase_if(*tokens, removed);
    std::for_each(tokens->begin(), tokens->end(), renumber);
  }
  if (request.eos_token_id < length) renumber(request.eos_token_id);
}

void remove_compensating(Case& request, std::size_t first, std::size_t count) {
  Values& row = request.rows.front();
  const double before = std::accumulate(row.begin(), row.end(), 0.0);
  remove_tokens(request, first, count);
  if (request.settings.top_k > 1)
    request.settings.top_k =
        std::max<std::int64_t>(request.settings.top_k - static_cast<std::int64_t>(count), 1);
  if (request.settings.input != Input::kProbs || row.empty()) return;
  double& top = *std::max_element(row.begin(), row.end());
  top = round_to(request.dtype, top + before - std::accumulate(row.begin(), row.end(), 0.0));
}

Values heaviest_and_lightest(Values logits, double drop, Dtype dtype) {
  std::erase(logits, -INFINITY);
  std::sort(logits.begin(), logits.end(), std::greater<>());
  if (logits.size() > kFewTokens) erase_range(logits, 1, logits.size() - kFewTokens);
  for (std::size_t id = 1; id < logits.size(); ++id)
    logits[id] = round_to(dtype, logits[id] - drop);
  return logits;
}

Values rounder_than(double value, Dtype dtype) {
  Values candidates;
  if (!std::isfinite(value)) return candidates;
  const double magnitude = std::abs(value) >= 100 || (value != 0 && std::abs(value) < 0.01)
                               ? std::pow(10.0, std::floor(std::log10(std::abs(value))))
                               : 1;
  // Narrow types hold binary fractions, which then print short; doubles hold decimals well enough.
  const Values parts =
      dtype == Dtype::kF64 ? Values{1, 2, 4, 10, 100, 1e3, 1e5} : Values{1, 2, 4, 8, 32, 256, 4096};
  for (const double part : parts) {
    const double rounded =
        round_to(dtype, std::round(value / magnitude * part) / part * magnitude) + 0.0;
    if (rounded == value) break;
    if (std::isfinite(rounded) && (candidates.empty() || rounded != candidates.back()))
      candidates.push_back(rounded);
  }
  return candidates;
}

}  // namespace nucert::harness
