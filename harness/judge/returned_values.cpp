// docs/tolerance.md derives the bounds.
#include "harness/judge/returned_values.h"

#include <algorithm>
#include <cmath>

#include "harness/model/choice.h"
#include "harness/model/text.h"

namespace nucert::harness {
namespace {

using RowKind = ReturnedRow::Kind;

// A filter may take one softmax to find its cut, and another to give its values.
constexpr Mass kSoftmaxes = 2;
// A softmax or a log-softmax may come before the temperature, which then magnifies its error: an
// exp and a division, and a subtraction and a logarithm that are each as large as ln(length).
constexpr Mass kEarlyRoundings = 10;
constexpr Mass kEarlyLogRoundings = 2;
// A value is rounded to its type when it is first narrowed, and after each of up to three
// operations in that type, such as a penalty, the temperature and a normalisation.
constexpr Mass kOutputRoundings = 4;
// The watch checks the scale of the noise to 1e-5 of itself, which may leave a token that is 21
// below the best off by 2e-4. This is five times that.
constexpr Mass kWatchedError = 1e-3;
// Two tokens test the property if their ratio is this far from 1, and is known ten times closer.
constexpr Mass kTellingLogRatio = 0.5;

// Every kind of value is a logarithm of a weight, plus a constant that the subject chooses. Each
// token confines that constant to an interval, and the values are right if one lies in them all.
class ValueCheck {
 public:
  ValueCheck(const StepJudge& judge, const ReturnedRow& returned)
      : judge_(judge),
        row_(judge.row()),
        weighed_(*judge.readings().front().basis().for_draw),
        returned_(returned),
        unit_(kOutputRoundings * std::max<Mass>(roundoff(returned.dtype), judge.rounding().unit()) +
              (returned.floor > 0 ? kWatchedError : 0)),
        least_(std::max<Mass>(
            {smallest_normal(returned.dtype), judge.rounding().smallest_normal(), returned.floor})),
        early_error_(
            judge.rounding().unit() *
            (kEarlyRoundings + kEarlyLogRoundings * std::log(static_cast<Mass>(row_.size())))),
        underflow_(std::log(4 * judge.rounding().smallest_normal() * weighed_.sums.back())) {}

  NumbersResult run(std::span<const Id> kept) const {
    if (auto mismatch = check_form(kept)) return {mismatch};
    if (kept.empty() || may_overflow()) return {};
    for (const Id id : kept) {
      if (!(value(id) >= returned_.mask() && value(id) < INFINITY))
        return {Mismatch{"a value from " + exact_text(returned_.mask()) + " to less than infinity",
                         got(id)}};
    }
    if (std::ranges::all_of(kept, [&](Id id) { return value(id) == returned_.mask(); }))
      return {Mismatch{"some weight on the tokens that it kept", got(kept.front())}};
    NumbersResult result = check_ratios(kept);
    if (!result.mismatch && returned_.kind == RowKind::kProbs) result.mismatch = check_sum(kept);
    return result;
  }

 private:
  double value(Id id) const { return returned_.values[id]; }
  std::string got(Id id) const {
    return exact_text(value(id)) + " for token " + std::to_string(id);
  }
  Mass exponent(std::size_t place) const {
    return (row_.logits[place] - row_.logits[0]) / weighed_.temperature;
  }

  std::optional<Mismatch> check_form(std::span<const Id> kept) const {
    const std::string kind(name_of(returned_.kind));
    const std::size_t length = judge_.given().size();
    if (returned_.values.size() != length)
      return Mismatch{std::to_string(length) + " " + kind, std::to_string(returned_.values.size())};
    std::vector<bool> is_kept(length);
    for (const Id id : kept) {
      if (id < 0 || id >= static_cast<Id>(length))
        return Mismatch{kind + " of tokens in the row", "token " + std::to_string(id)};
      is_kept[id] = true;
    }
    for (const Id id : returned_.kept()) {
      if (!is_kept[id])
        return Mismatch{exact_text(returned_.mask()) + " for a token that is not kept", got(id)};
    }
    return std::nullopt;
  }

  // Logits that fit the arithmetic need not fit the type in which they come back.
  bool may_overflow() const {
    const Mass magnitude = std::abs(row_.logits.front()) + std::abs(row_.logits.back());
    return returned_.kind == RowKind::kLogits &&
           magnitude / std::min(weighed_.temperature, 1.0) >= largest(returned_.dtype);
  }

  // The logarithm of the weight that a token's value stands for.
  Interval observed(Id id) const {
    const Mass number = value(id);
    if (number == -INFINITY) return {-INFINITY, -INFINITY};
    if (returned_.kind == RowKind::kLogits) {
      const Mass error = unit_ * std::abs(number) + least_ / std::min(weighed_.temperature, 1.0);
      return {number - error, number + error};
    }
    return {std::log(std::max<Mass>(number * (1 - unit_) - least_, 0)),
            std::log(number * (1 + unit_) + least_)};
  }

  // The logarithm of a token's weight, if the best token's is 0.
  Interval expected(Id id) const {
    const std::optional<std::size_t> place = row_.place_of(id);
    if (!place) return {-INFINITY, underflow_};
    const Mass error =
        (kSoftmaxes * judge_.rounding().logit_error(row_, weighed_, *place) + early_error_) /
            weighed_.temperature +
        judge_.terms().least_tolerance;
    const Mass centre = exponent(*place);
    if (*place >= weighed_.first_underflow)
      return {-INFINITY, std::max(centre + error, underflow_)};
    return {centre - error, centre + error};
  }

  NumbersResult check_ratios(std::span<const Id> kept) const {
    Interval constant = {-INFINITY, INFINITY};
    Id heaviest = kept.front();  // For what it should be.
    Id lightest = kept.front();
    Interval closely_known = {INFINITY, -INFINITY};
    for (const Id id : kept) {
      const Interval seen = observed(id);
      const Interval due = expected(id);
      // A bound that is NaN comes from two infinities, and confines nothing.
      const Interval own = {seen.low - due.high, seen.high - due.low};
      if (own.low > constant.low) std::tie(constant.low, heaviest) = std::pair(own.low, id);
      if (own.high < constant.high) std::tie(constant.high, lightest) = std::pair(own.high, id);
      if (own.high - own.low < kTellingLogRatio / 10)
        closely_known = {std::min(closely_known.low, due.low),
                         std::max(closely_known.high, due.low)};
    }
    if (constant.low <= constant.high)
      return {.sharp = closely_known.high - closely_known.low >= kTellingLogRatio};
    return {ratio_mismatch(heaviest, lightest)};
  }

  Mismatch ratio_mismatch(Id heavy, Id light) const {
    const Mass most = expected(heavy).high - expected(light).low;
    const bool logits = returned_.kind == RowKind::kLogits;
    const std::string pair = std::to_string(heavy) + (logits ? " less" : " over") +
                             " that of token " + std::to_string(light);
    return {std::string(name_of(returned_.kind)) + " in which the value of token " + pair +
                " is at most " +
                rounded_text(static_cast<double>(logits ? most : std::exp(most)), 7),
            got(heavy) + ", and " + got(light)};
  }

  std::optional<Mismatch> check_sum(std::span<const Id> kept) const {
    reference::MassSum sum;
    reference::MassSum mass;
    std::size_t depth = 0;
    for (const Id id : kept) {
      sum.add(value(id));
      if (const auto place = row_.place_of(id)) {
        mass.add(weighed_.weights[*place]);
        depth = std::max(depth, *place + 1);
      }
    }
    if (mass.value() == 0) return std::nullopt;
    const Mass error = judge_.rounding().cumulative_error(row_, weighed_, depth, mass.value()) +
                       unit_ + least_ * static_cast<Mass>(depth) + judge_.terms().least_tolerance;
    if (error >= kUselessTolerance || std::abs(sum.value() - 1) <= error) return std::nullopt;
    return Mismatch{"probs that sum to 1, within " + rounded_text(static_cast<double>(error), 2),
                    "a sum of " + rounded_text(static_cast<double>(sum.value()), 9)};
  }

  const StepJudge& judge_;
  const RankedRow& row_;
  const Weighed& weighed_;
  const ReturnedRow& returned_;
  Mass unit_;
  Mass least_;  // A smaller value may be flushed to zero.
  Mass early_error_;
  Mass underflow_;  // The logarithm of the most that a token which underflows may weigh.
};

}  // namespace

std::vector<Id> with_vanished(const StepJudge& judge, const ReturnedRow& returned,
                              std::vector<Id> kept) {
  const auto allowed = [&](const std::vector<Id>& ids) {
    return std::ranges::any_of(judge.readings(),
                               [&](const Reading& one) { return one.fit_kept(ids).allowed; });
  };
  const Weighed& weighed = *judge.readings().front().basis().for_draw;
  const Mass least =
      returned.kind == RowKind::kLogits
          ? 0
          : 2 * std::max(smallest_normal(returned.dtype), returned.floor) * weighed.sums.back();
  const auto visible = static_cast<std::size_t>(
      std::ranges::count_if(weighed.weights, [&](Mass weight) { return weight > least; }));
  if (kept.empty() || visible == judge.row().size() || allowed(kept)) return kept;
  for (const Reading& reading : judge.readings()) {
    std::vector<Id> ids = kept;
    for (std::size_t place = visible; place < reading.sizes().least; ++place) {
      if (!std::ranges::binary_search(kept, judge.row().ranking[place]))
        ids.push_back(judge.row().ranking[place]);
    }
    std::ranges::sort(ids);
    if (allowed(ids)) return ids;
  }
  return kept;
}

NumbersResult check_returned_values(const StepJudge& judge, const ReturnedRow& returned,
                                    std::span<const Id> kept) {
  return ValueCheck(judge, returned).run(kept);
}

}  // namespace nucert::harness
