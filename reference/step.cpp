#include "reference/step.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <stdexcept>

namespace nucert::reference {

double mask_value(Input input) {
  return input == Input::kLogits ? -std::numeric_limits<double>::infinity() : 0;
}

std::optional<std::string> refusal(const Settings& settings) {
  if (!(settings.top_p > 0 && settings.top_p <= 1)) return "top_p is not in (0, 1]";
  if (!std::isfinite(settings.temperature) || settings.temperature < 0) {
    return "temperature is negative or not finite";
  }
  if (settings.top_k < 0) return "top_k is negative";
  return std::nullopt;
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

std::vector<Id> rank(Row row, Input input) {
  std::vector<Id> ranking;
  ranking.reserve(row.size());
  const double mask = mask_value(input);
  for (std::size_t id = 0; id < row.size(); ++id) {
    if (row[id] != mask) ranking.push_back(static_cast<Id>(id));
  }
  std::stable_sort(ranking.begin(), ranking.end(), [&](Id a, Id b) { return row[a] > row[b]; });
  return ranking;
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
