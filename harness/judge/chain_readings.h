// Every reading of one step that the terms allow: the declared chain's, those of the orders that a
// departure permits, and one for each number of tokens that rounding may leave after a cut.
#pragma once

#include <list>
#include <optional>
#include <vector>

#include "harness/judge/reading.h"

namespace nucert::harness {

// What a link needs to say how many tokens it may keep. The row is weighed as that link sees it.
struct CutBasis {
  const RankedRow& row;
  const Weighed& weighed;
  const Settings& settings;
  const Rules& rules;
  const RoundingModel& rounding;
};

// The row and the settings must outlive this, and this its readings.
class ChainReadings {
 public:
  ChainReadings(reference::Row row, const Settings& settings, Dtype dtype, Dtype arithmetic);

  // The contract's reading comes first.
  std::vector<Reading> under(const Rules& given) const;

  const RankedRow& row() const { return row_; }
  const RoundingModel& rounding() const { return rounding_; }

 private:
  struct NearPlaces {
    const Weighed* for_cut;
    double least_tolerance;
    std::vector<Window> windows;
  };

  const Weighed& weighed_at(Link link, const Chain& chain) const;
  const std::vector<Window>& near_for(const Weighed& for_cut, double least_tolerance) const;

  const Settings& settings_;
  Dtype arithmetic_;
  RoundingModel rounding_;
  RankedRow row_;
  Weighed tempered_;
  // These cost as much as the row, so they are made when first needed and then kept.
  mutable std::optional<Weighed> untempered_;
  mutable std::list<NearPlaces> near_;
};

}  // namespace nucert::harness
