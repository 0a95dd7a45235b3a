#include "reference/step.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "reference/links/link.h"

namespace nucert::reference {

double mask_value(Input input) {
  return input == Input::kLogits ? -std::numeric_limits<double>::infinity() : 0;
}

std::optional<std::string> refusal(const Settings& settings) {
  for (const Link link : Chain()) {
    const LinkRule& rule = rule_of(link);
    if (const char* why = rule.refusal(settings)) return std::string(rule.name) + " " + why;
    if (rule.edits != nullptr && settings.input == Input::kProbs && is_on(link, settings))
      return std::string(rule.name) + " applies to logits only";
  }
  if (settings.history.window < 0) return "the history's window is negative";
  return refusal(settings.chain, settings.logprobs);
}

std::optional<std::string> refusal(const Chain& chain, std::optional<Point> logprobs) {
  for (std::size_t position = 1; position < chain.size(); ++position) {
    const Link link = chain[position];
    const std::string name(rule_of(link).name);
    if (chain.position(link) != position) return "the chain names " + name + " twice";
    if (is_edit(link) && !is_edit(chain[position - 1]))
      return "the chain has the edit " + name + " after temperature or a cut";
  }
  if (logprobs && *logprobs < Point::kRaw && !chain.has(static_cast<Link>(*logprobs)))
    return "logprobs names a link that the chain leaves out";
  return std::nullopt;
}

std::optional<std::string> refusal(Row row, const Settings& settings) {
  if (auto why = refusal(row, settings.input)) return why;
  if (!has_edits(settings)) return std::nullopt;
  std::vector<double> values(row.begin(), row.end());
  for (const TokenEdit& edit : edits_of(settings, row.size())) {
    const double before = std::exchange(values[edit.token], edit.applied_to(values[edit.token]));
    if (std::isfinite(before) && !std::isfinite(values[edit.token]) && !edit.masks)
      return "an edit overflows at token " + std::to_string(edit.token);
  }
  return refusal(values, settings.input);
}

std::vector<double> edited(Row row, const Settings& settings) {
  std::vector<double> values(row.begin(), row.end());
  for (const TokenEdit& edit : edits_of(settings, row.size()))
    values[edit.token] = edit.applied_to(values[edit.token]);
  return values;
}

Settings up_to_logprobs(Settings settings) {
  const Point point = std::exchange(settings.logprobs, std::nullopt).value_or(Point::kFinal);
  if (point != Point::kFinal) {
    settings.chain = settings.chain.first(
        point == Point::kRaw ? 0 : settings.chain.position(static_cast<Link>(point)) + 1);
  }
  return in_effect(std::move(settings));
}

std::optional<std::string> refusal(Row row, Input input) {
  if (row.empty()) return "the row is empty";
  if (row.size() > kMostTokens) return "the row has more than 2^24 tokens";
  const double mask = mask_value(input);
  for (std::size_t id = 0; id < row.size(); ++id) {
    if (row[id] == mask || (std::isfinite(row[id]) && row[id] > mask)) continue;
    return "token " + std::to_string(id) +
           (std::isnan(row[id]) ? " is NaN"
            : row[id] < 0       ? " is negative"
                                : " is +infinity");
  }
  if (*std::max_element(row.begin(), row.end()) == mask) return "every token is masked";
  if (input == Input::kProbs && std::abs(std::accumulate(row.begin(), row.end(), 0.0) - 1) > 0.02) {
    return "the probabilities do not sum to 1 within 2%";
  }
  return std::nullopt;
}

std::optional<std::string> refusal(double draw) {
  if (draw >= 0 && draw < 1) return std::nullopt;
  return "a draw is not in [0, 1)";
}

std::size_t survivors(std::size_t ranked, const Settings& settings) {
  if (settings.greedy()) return 1;
  return settings.top_k == 0 ? ranked : std::min(ranked, static_cast<std::size_t>(settings.top_k));
}

std::vector<Id> scan_order(std::span<const Id> nucleus, Scan scan) {
  std::vector<Id> order(nucleus.begin(), nucleus.end());
  if (scan == Scan::kId) std::sort(order.begin(), order.end());
  return order;
}

void require_valid(const std::optional<std::string>& why) {
  if (why) throw std::invalid_argument(*why);
}

}  // namespace nucert::reference
