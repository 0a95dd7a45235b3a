#include "reference/exact.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "reference/interval.h"
#include "reference/links/link.h"
#include "reference/masses.h"

namespace nucert::reference {
namespace {

// The contract's precision limit, as a power of two.
constexpr int kPrecisionLimit = -2000;
// On rows longer than this, intervals are used only for a value that is near its threshold.
constexpr std::size_t kLongestAlwaysInIntervals = 64;
// What near means. It is 2^17 times kMassError, so nothing rests on how tight that bound is.
constexpr Mass kNear = 0x1p-40L;

// The double nearest to every number in the interval, if they agree.
template <class Number>
std::optional<double> rounded_once(const Number& value) {
  const double low = mpfr_get_d(&value.backend().data()->left, MPFR_RNDN);
  const double high = mpfr_get_d(&value.backend().data()->right, MPFR_RNDN);
  return low == high ? std::optional(low) : std::nullopt;
}

// Weights, and their running sums along the ranking and along the scan, at one precision.
template <unsigned kDigits>
class RunningSums {
 public:
  using Number = Interval<kDigits>;

  RunningSums(Row row, Input input, double top, double temperature)
      : row_(row), input_(input), top_(top), temperature_(temperature) {}

  Number ratio(Id token) { return input_ == Input::kProbs ? weight(token) / top_ : weight(token); }

  // `slot` tells the two orders apart. An order must not change once it has been asked about.
  Number cumulative(const std::vector<Id>& order, std::size_t slot, std::size_t position) {
    std::vector<Run>& runs = runs_.at(slot);
    if (runs.empty()) runs = runs_of(order);
    const Run& run = *std::partition_point(runs.begin(), runs.end(),
                                           [&](const Run& other) { return other.end <= position; });
    const Number through = position + 1 == run.end
                               ? run.through
                               : (&run == runs.data() ? Number(0) : (&run - 1)->through) +
                                     weight(order[position]) * (position + 1 - run.first);
    return through / runs.back().through;
  }

 private:
  // Neighbours with one value, and the mass up to their end.
  struct Run {
    std::size_t first;
    std::size_t end;
    Number through;
  };

  std::vector<Run> runs_of(const std::vector<Id>& order) {
    std::vector<Run> runs;
    for (std::size_t first = 0, end = 0; first < order.size(); first = end) {
      while (end < order.size() && row_[order[end]] == row_[order[first]]) ++end;
      const Number& each = weight(order[first]);
      Number through = end - first == 1 ? each : each * (end - first);
      if (!runs.empty()) through += runs.back().through;
      runs.push_back({first, end, std::move(through)});
    }
    return runs;
  }

  // Step 1, without the division. A weight too small for MPFR becomes [0, its smallest number].
  const Number& weight(Id token) {
    const double value = row_[token];
    const auto known = weights_.find(value);
    if (known != weights_.end()) return known->second;
    return weights_
        .emplace(value, input_ == Input::kProbs ? Number(value)
                                                : narrow_exp((Number(value) - top_) / temperature_))
        .first->second;
  }

  Row row_;
  Input input_;
  double top_;
  double temperature_;
  std::unordered_map<double, Number> weights_;
  std::array<std::vector<Run>, 2> runs_;
};

}  // namespace

// The row's probabilities at one temperature.
class ExactStep::Probabilities {
 public:
  Probabilities(Row row, Input input, double top, double row_temperature)
      : temperature(row_temperature),
        low_(row, input, top, row_temperature),
        middle_(row, input, top, row_temperature),
        high_(row, input, top, row_temperature),
        row_(row),
        input_(input) {}

  double cumulative(const std::vector<Id>& order, std::size_t slot, std::size_t position) {
    return rounded([&](auto& sums) { return sums.cumulative(order, slot, position); });
  }

  // A value that compares with the threshold as the rounded cumulative does. `order` holds the
  // first tokens of the ranking.
  double beside(double threshold, const std::vector<Id>& ranking, const std::vector<Id>& order,
                std::size_t slot, std::size_t position) {
    if (order.size() <= kLongestAlwaysInIntervals) return cumulative(order, slot, position);
    std::vector<Mass>& sums = extended_sums_.at(slot);
    if (sums.empty()) {
      std::vector<Mass> terms =
          weights(row_, std::span(ranking).first(order.size()), input_, temperature);
      std::vector<Mass> by_id(row_.size());
      for (std::size_t place = 0; place < order.size(); ++place)
        by_id[ranking[place]] = terms[place];
      for (std::size_t place = 0; place < order.size(); ++place) terms[place] = by_id[order[place]];
      sums = running_sums(terms);
    }
    const Mass value = sums[position + 1] / sums.back();
    return std::abs(value - threshold) > kNear ? static_cast<double>(value)
                                               : cumulative(order, slot, position);
  }

  // At the last precision sums of probabilities are exact, so a quotient that is exactly a
  // midpoint becomes a point interval and rounds to even.
  template <class Value>
  double rounded(const Value& value_in) {
    if (const auto value = rounded_once(value_in(low_))) return *value;
    if (const auto value = rounded_once(value_in(middle_))) return *value;
    const auto precise = value_in(high_);
    const auto slack = ldexp(decltype(precise)(1), kPrecisionLimit);
    met_precision_limit |= rounded_once(precise - slack) != rounded_once(precise + slack);
    if (const auto value = rounded_once(precise)) return *value;
    throw Undecided("a probability is too near a rounding midpoint for the reference");
  }

  double temperature;
  bool met_precision_limit = false;

 private:
  RunningSums<32> low_;
  RunningSums<200> middle_;
  RunningSums<1300> high_;
  Row row_;
  Input input_;
  std::array<std::vector<Mass>, 2> extended_sums_;
};

// What one link sees: the first `size` tokens of the ranking.
class ExactStep::Cutter : public Kept {
 public:
  Cutter(ExactStep& step, Link link, std::size_t size) : step_(step), link_(link), size_(size) {}

  std::size_t size() const override { return size_; }
  double cumulative(std::size_t position) override {
    return step_.at_temperature(step_.settings_.temperature_at(link_))
        .beside(rule_of(link_).value(step_.settings_), step_.ranking_, step_.ranking_, 0, position);
  }
  double ratio(std::size_t position) override {
    return step_.at_temperature(step_.settings_.temperature_at(link_)).rounded([&](auto& sums) {
      return sums.ratio(step_.ranking_[position]);
    });
  }

 private:
  ExactStep& step_;
  Link link_;
  std::size_t size_;
};

ExactStep::ExactStep(Row row, const Settings& settings)
    : given_(row), settings_(settings), row_(row) {
  require_valid(refusal(settings));
  require_valid(refusal(row, settings));
  if (has_edits(settings)) row_ = edited_ = edited(row, settings);
  ranking_ = rank(row_, settings.input);

  std::size_t kept = ranking_.size();
  for (const Link link : settings.chain) {
    if (link == Link::kTopP) ranking_.resize(kept);
    if (!is_edit(link) && is_on(link, settings)) {
      Cutter cutter(*this, link, kept);
      kept = rule_of(link).keep(settings, cutter);
    }
    kept_after_.at(static_cast<std::size_t>(link)) = kept;
  }
  scan_ = scan_order(std::span(ranking_).first(kept), settings.scan);
}

ExactStep::~ExactStep() = default;

ExactStep::Probabilities& ExactStep::at_temperature(double temperature) {
  for (const std::unique_ptr<Probabilities>& known : probabilities_) {
    if (known->temperature == temperature) return *known;
  }
  return *probabilities_.emplace_back(
      std::make_unique<Probabilities>(row_, settings_.input, row_[ranking_.front()], temperature));
}

std::vector<Id> ExactStep::nucleus() const { return scan_order(scan_, Scan::kId); }

// Steps 5 and 6: the first token above the draw, and the last when no earlier one is.
Id ExactStep::sample(double draw) {
  require_valid(refusal(draw));
  Probabilities& probabilities = at_temperature(settings_.final_temperature());
  return scan_[first_passing(scan_.size() - 1, [&](std::size_t at) {
    return probabilities.beside(draw, ranking_, scan_, 1, at) > draw;
  })];
}

double ExactStep::log_probability(Id token) const {
  if (settings_.logprobs.value_or(Point::kFinal) != Point::kFinal)
    return ExactStep(given_, up_to_logprobs(settings_)).log_probability(token);
  return static_cast<double>(
      reference::log_probability(row_, std::span(ranking_).first(scan_.size()), settings_.input,
                                 settings_.final_temperature(), token));
}

double ExactStep::rank_cumulative(std::size_t position) {
  return at_temperature(settings_.temperature_at(Link::kTopP)).cumulative(ranking_, 0, position);
}

double ExactStep::scan_cumulative(std::size_t position) {
  return at_temperature(settings_.final_temperature()).cumulative(scan_, 1, position);
}

bool ExactStep::met_precision_limit() const {
  return std::any_of(probabilities_.begin(), probabilities_.end(),
                     [](const auto& known) { return known->met_precision_limit; });
}

}  // namespace nucert::reference
