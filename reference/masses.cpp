#include "reference/masses.h"

#include <cmath>

namespace nucert::reference {

std::vector<Mass> weights(Row row, std::span<const Id> ranking, Input input, double temperature) {
  // Below this a weight is far under any double, and arithmetic on it would be subnormal and slow.
  constexpr Mass kLeastExponent = -5000;
  const Mass top = row[ranking.front()];
  std::vector<Mass> result;
  result.reserve(ranking.size());
  for (std::size_t place = 0; place < ranking.size(); ++place) {
    const double value = row[ranking[place]];
    if (place > 0 && value == row[ranking[place - 1]]) {
      result.push_back(result.back());
    } else if (input == Input::kProbs) {
      result.push_back(value / top);
    } else {
      const Mass exponent = (value - top) / temperature;
      result.push_back(exponent < kLeastExponent ? 0 : std::exp(exponent));
    }
  }
  return result;
}

Mass log_probability(Row row, std::span<const Id> kept, Input input, double temperature, Id token) {
  const Mass top = row[kept.front()];
  const Mass exponent =
      input == Input::kProbs ? std::log(row[token] / top) : (row[token] - top) / temperature;
  return exponent - std::log(running_sums(weights(row, kept, input, temperature)).back());
}

std::vector<Mass> running_sums(std::span<const Mass> terms) {
  std::vector<Mass> sums{0};
  sums.reserve(terms.size() + 1);
  MassSum sum;
  for (const Mass term : terms) {
    if (term != 0) sum.add(term);
    sums.push_back(sum.value());
  }
  return sums;
}

}  // namespace nucert::reference
