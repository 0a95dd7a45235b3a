#include "reference/exact.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "reference/interval.h"

namespace nucert::reference {
namespace {

// Running sums of weights along the ranking and along the scan, at one precision.
template <unsigned kDigits>
class RunningSums {
 public:
  using Number = Interval<kDigits>;

  // Cumulative probability at this position, rounded once; nothing if the interval is too wide.
  std::optional<double> rounded(Row row, const Settings& settings, const std::vector<Id>& ranking,
                                const std::vector<Id>& order, std::size_t position) {
    if (weights_.empty()) weigh(row, settings, ranking);
    std::vector<Number>& sums = &order == &ranking ? rank_sums_ : scan_sums_;
    if (sums.empty()) {
      sums.reserve(order.size());
      for (const Id id : order) {
        const Number& weight = weights_[weight_index_[id]];
        sums.push_back(sums.empty() ? weight : sums.back() + weight);
      }
    }
    const Number cumulative = sums[position] / sums.back();
    const double low = mpfr_get_d(&cumulative.backend().data()->left, MPFR_RNDN);
    const double high = mpfr_get_d(&cumulative.backend().data()->right, MPFR_RNDN);
    return low == high ? std::optional(low) : std::nullopt;
  }

 private:
  // Step 1, without the division. A weight too small for MPFR becomes [0, its smallest number].
  void weigh(Row row, const Settings& settings, const std::vector<Id>& ranking) {
    const Number top(row[ranking.front()]);
    const Number temperature(settings.greedy() ? 1 : settings.temperature);
    weight_index_.resize(row.size());
    for (std::size_t place = 0; place < ranking.size(); ++place) {
      const double value = row[ranking[place]];
      if (place == 0 || value != row[ranking[place - 1]]) {
        weights_.push_back(settings.input == Input::kProbs
                               ? Number(value)
                               : exp((Number(value) - top) / temperature));
      }
      weight_index_[ranking[place]] = weights_.size() - 1;
    }
  }

  std::vector<Number> weights_;  // One for each distinct value.
  std::vector<std::size_t> weight_index_;
  std::vector<Number> rank_sums_;
  std::vector<Number> scan_sums_;
};

// The first position below `last` that passes a test that stays true once true; otherwise `last`.
template <class Test>
std::size_t first_passing(std::size_t last, const Test& passes) {
  std::size_t first = 0;
  while (first < last) {
    const std::size_t middle = first + (last - first) / 2;
    if (passes(middle)) {
      last = middle;
    } else {
      first = middle + 1;
    }
  }
  return first;
}

}  // namespace

struct ExactStep::Sums {
  // At the last precision sums of probabilities are exact, so a quotient that is exactly a
  // midpoint becomes a point interval and rounds to even.
  double rounded(const std::vector<Id>& ranking, const std::vector<Id>& order,
                 std::size_t position) {
    if (const auto value = low.rounded(row, settings, ranking, order, position)) return *value;
    if (const auto value = middle.rounded(row, settings, ranking, order, position)) return *value;
    if (const auto value = high.rounded(row, settings, ranking, order, position)) return *value;
    throw Undecided("a cumulative probability is too near a rounding midpoint for the reference");
  }

  Row row;
  Settings settings;
  RunningSums<32> low;
  RunningSums<200> middle;
  RunningSums<1300> high;
};

ExactStep::ExactStep(Row row, const Settings& settings) : sums_(std::make_unique<Sums>()) {
  require_valid(refusal(settings));
  require_valid(refusal(row, settings.input));
  sums_->row = row;
  sums_->settings = settings;

  ranking_ = rank(row, settings.input);
  ranking_.resize(survivors(ranking_.size(), settings));

  // Step 3. The last cumulative value is exactly 1, and top_p = 1 keeps every token.
  std::size_t last = ranking_.size() - 1;
  if (settings.top_p < 1) {
    last =
        first_passing(last, [&](std::size_t at) { return rank_cumulative(at) >= settings.top_p; });
  }
  scan_ = scan_order(std::span(ranking_).first(last + 1), settings.scan);
}

ExactStep::~ExactStep() = default;

std::vector<Id> ExactStep::nucleus() const { return scan_order(scan_, Scan::kId); }

// Steps 5 and 6: the first token above the draw, and the last when no earlier one is.
Id ExactStep::sample(double draw) {
  require_valid(refusal(draw));
  return scan_[first_passing(scan_.size() - 1,
                             [&](std::size_t at) { return scan_cumulative(at) > draw; })];
}

double ExactStep::rank_cumulative(std::size_t position) {
  return sums_->rounded(ranking_, ranking_, position);
}

double ExactStep::scan_cumulative(std::size_t position) {
  return sums_->rounded(ranking_, scan_, position);
}

}  // namespace nucert::reference
