// A step that passed, and what it would have shown. A case counts for a property only if a sampler
// that breaks the property would have failed it, so properties try their usual fault here.
#pragma once

#include "harness/judge/step_judge.h"

namespace nucert::harness {

class PassedStep {
 public:
  PassedStep(StepJudge& step_judge, const Observation& observation);

  // Whether some wrong answer would have failed it.
  bool shows_anything() const;

  // Whether it would have failed a sampler that keeps these tokens, which are in rank order.
  bool exposes(std::span<const Id> kept);
  // The same, for one that scans them in this order and leaves out this share of the mass.
  bool exposes(std::span<const Id> kept, Scan scan, Mass missing_share);
  // The same, for an otherwise right sampler that takes these for its settings.
  bool exposes(const Settings& wrong);
  bool exposes_without(Link link);

  // The first `size` tokens of the ranking.
  std::span<const Id> first(std::size_t size) const {
    return std::span(judge.row().ranking).first(size);
  }

  StepJudge& judge;
  const Observation& seen;
  Sizes sizes;  // Of the nuclei that the contract's reading allows.

 private:
  bool is_worth_trying() const;
  template <class Step>
  bool would_fail(const Step& step);
};

// Whether top_p is exactly a cumulative value, with no tolerance to hide which side it falls on.
bool threshold_is_on_boundary(StepJudge& judge);
bool draw_is_on_boundary(StepJudge& judge, double draw);
// Whether plain arithmetic could need the fallback for this draw.
bool is_near_one(const StepJudge& judge, double draw);

}  // namespace nucert::harness
