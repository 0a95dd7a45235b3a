#include "harness/judge/ranked_row.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <utility>

namespace nucert::harness {

namespace {

constexpr std::uint32_t kMasked = ~std::uint32_t{0};
// For each edit, at the size of what it works on: the operation, its operand (a product or a
// reciprocal), and either the narrowing of the logit or the merging of two penalties into one.
constexpr double kEditRoundings = 3;

// Sums of a few such numbers, and their products with 2 or 1/2, fit the 24 bits of float32.
bool is_round(double value) {
  return std::abs(value) < 0x1p10 && std::floor(value * 0x1p8) == value * 0x1p8;
}

// A bound on each edited token's error, by ID. docs/tolerance.md has the derivation.
std::map<Id, double> apply_edits(Values& row, const Settings& settings, Dtype arithmetic) {
  const double unit = roundoff(arithmetic);
  std::map<Id, double> errors;
  for (const reference::TokenEdit& edit : reference::edits_of(settings, row.size())) {
    const double before = std::exchange(row[edit.token], edit.applied_to(row[edit.token]));
    const double after = row[edit.token];
    const double size = std::abs(edit.operand);
    double& error = errors[edit.token];
    const bool exact = edit.kind == reference::TokenEdit::Kind::kAdd
                           ? is_round(edit.operand) && is_round(settings.frequency_penalty)
                           : size == 2 || size == 0.5;
    if (std::isinf(after) || (error == 0 && exact && is_round(before) && unit <= 0x1p-24)) continue;
    // A frequency penalty may be built up by adding it once for each occurrence.
    error = edit.kind == reference::TokenEdit::Kind::kAdd
                ? error + unit * kEditRoundings * std::abs(before) +
                      unit * (kEditRoundings + edit.count / 2) * size
                : std::max(error * size, error / size) + unit * kEditRoundings * std::abs(after);
    // An infinite bound would turn into NaN in the judge's sums.
    error = std::min(error, std::numeric_limits<double>::max());
  }
  return errors;
}

}  // namespace

RankedRow::RankedRow(reference::Row row, Input row_input) : values(row), input(row_input) {
  rank();
}

RankedRow::RankedRow(reference::Row row, const Settings& settings, Dtype arithmetic)
    : values(row), input(settings.input) {
  std::map<Id, double> errors;
  if (reference::has_edits(settings)) {
    edited_.assign(row.begin(), row.end());
    errors = apply_edits(edited_, settings, arithmetic);
    values = edited_;
  }
  rank();
  const auto unedited_runs = std::ssize(run_ends);
  for (const auto& [id, error] : errors) {
    if (error == 0 || places_[id] == kMasked) continue;
    edit_errors_.resize(size());
    edit_errors_[places_[id]] = error;
    worst_edit_error = std::max<Mass>(worst_edit_error, error);
    if (places_[id] > 0) run_ends.push_back(places_[id]);
    run_ends.push_back(places_[id] + 1);
  }
  if (edit_errors_.empty()) return;
  std::sort(run_ends.begin() + unedited_runs, run_ends.end());
  std::inplace_merge(run_ends.begin(), run_ends.begin() + unedited_runs, run_ends.end());
  run_ends.erase(std::unique(run_ends.begin(), run_ends.end()), run_ends.end());
  rounded_before_.push_back(0);
  for (const double error : edit_errors_)
    rounded_before_.push_back(rounded_before_.back() + (error > 0 ? 1 : 0));
}

void RankedRow::rank() {
  ranking = reference::rank(values, input);
  places_.assign(values.size(), kMasked);
  logits.reserve(size());
  for (std::size_t first = 0, end = 0; first < size(); first = end) {
    for (; end < size() && value(end) == value(first); ++end)
      places_[ranking[end]] = static_cast<std::uint32_t>(end);
    logits.resize(end, input == Input::kLogits ? value(first) : std::log(Mass{value(first)}));
    run_ends.push_back(static_cast<std::uint32_t>(end));
  }
}

std::optional<std::size_t> RankedRow::place_of(Id id) const {
  if (id < 0 || id >= static_cast<Id>(places_.size()) || places_[id] == kMasked)
    return std::nullopt;
  return places_[id];
}

std::size_t RankedRow::tie_end(std::size_t place) const {
  const auto end = std::partition_point(ranking.begin(), ranking.end(),
                                        [&](Id id) { return values[id] >= value(place); });
  return static_cast<std::size_t>(end - ranking.begin());
}

Weighed::Weighed(const RankedRow& row, double row_temperature, Dtype arithmetic)
    : temperature(row_temperature),
      weights(reference::weights(row.values, row.ranking, row.input, row_temperature)) {
  // A subnormal probability may be flushed to zero. The factor 2 allows for rounding near the edge.
  // The best token always counts, though on a long flat row in float16 it is subnormal too.
  const Mass least = std::min<Mass>(2 * Mass{smallest_normal(arithmetic)} *
                                        std::accumulate(weights.begin(), weights.end(), Mass{0}),
                                    1);
  const auto underflow = std::partition_point(weights.begin(), weights.end(),
                                              [&](Mass weight) { return weight >= least; });
  underflow_mass = std::accumulate(underflow, weights.end(), Mass{0});
  std::fill(underflow, weights.end(), 0);
  first_underflow = static_cast<std::size_t>(underflow - weights.begin());
  sums = reference::running_sums(weights);
}

}  // namespace nucert::harness
