// A valid row in rank order, with its weights at a temperature. A "place" is an index into the
// ranking, and a nucleus of size s holds places 0 to s - 1.
#pragma once

#include <optional>
#include <vector>

#include "harness/model/case.h"
#include "reference/masses.h"

namespace nucert::harness {

using reference::Mass;

// The row must outlive this.
struct RankedRow {
  RankedRow(reference::Row row, Input row_input);
  // The row after the chain's edits, which a subject does in this arithmetic.
  RankedRow(reference::Row row, const Settings& settings, Dtype arithmetic);
  RankedRow(const RankedRow&) = delete;
  RankedRow& operator=(const RankedRow&) = delete;

  std::size_t size() const { return ranking.size(); }
  double value(std::size_t place) const { return values[ranking[place]]; }
  // Nothing for a masked token or an ID outside the row.
  std::optional<std::size_t> place_of(Id id) const;
  // One past the last place that has this place's value.
  std::size_t tie_end(std::size_t place) const;

  // Whether the places from `first` to `last` are equal in any honest sampler's arithmetic too.
  bool surely_tied(std::size_t first, std::size_t last) const {
    return value(first) == value(last) && (first == last || rounded_before_.empty() ||
                                           rounded_before_[last + 1] == rounded_before_[first]);
  }
  // How far the subject's edits may have left this logit from the contract's.
  Mass edit_error(std::size_t place) const {
    return edit_errors_.empty() ? 0 : edit_errors_[place];
  }

  reference::Row values;
  Input input;
  std::vector<Id> ranking;
  std::vector<Mass> logits;  // By place. For probabilities, their logarithms.
  // Where each run of places ends. A run has one value, and a token whose edits round is a run of
  // its own. The tail of a long row is mostly a few runs, whose errors are worked out once each.
  std::vector<std::uint32_t> run_ends;

  Mass worst_edit_error = 0;

 private:
  void rank();

  Values edited_;
  std::vector<std::uint32_t> places_;
  Values edit_errors_;                         // By place. Empty if no edit rounds.
  std::vector<std::uint32_t> rounded_before_;  // How many earlier places have an edit error.
};

struct Weighed {
  Weighed(const RankedRow& row, double row_temperature, Dtype arithmetic);

  double temperature;
  std::vector<Mass> weights;  // By place. Those that underflow in the arithmetic are 0.
  std::vector<Mass> sums;     // sums[s] is the mass of a nucleus of size s.
  std::size_t first_underflow;
  Mass underflow_mass;  // What those truly weigh. Only in float16 is it more than a trace.
};

}  // namespace nucert::harness
