// What a diagnosis confirms a deviation with.
#pragma once

#include "harness/deviations/theory.h"

namespace nucert::harness::diagnose {

// What a mistake at an edge is confirmed with.
class Experiment {
 public:
  enum class Result {
    kNotAsked,
    kRight,    // The mistakes that are already known allow the answer.
    kShows,    // They do only with this one.
    kRefutes,  // They do not even so.
  };

  Experiment(Prober& given, Theory known, const Deviation& mistake, const Answer& failing)
      : prober(given),
        witness(failing),
        known_(std::move(known)),
        suspected_(known_.with(mistake)) {}

  Result run(const Probe& probe);
  const Answer& last() const { return last_; }
  // Whether the last answer is right for a top-k of this size, with no other cut.
  bool last_kept_just(std::size_t size) const;

  Prober& prober;
  const Answer& witness;       // A failure of the run that the mistake would explain.
  std::vector<Case> examples;  // The probes that showed it.

 private:
  Theory known_;
  Theory suspected_;
  Answer last_;
};

// What one beyond the steps is confirmed with. The prober has the form of the failure.
struct Bench {
  Budgeted& subject;
  Prober& prober;
  const Passes& passes;
  std::vector<Trial> examples;
};

// A row of two falling logits, and the share of the first as the subject is sent them.
struct Pair {
  Pair(const Prober& prober, double gap);
  // The top_p above which the subject keeps both tokens, or the draw above which it takes the
  // second.
  std::optional<Range> flip(Prober& prober, Range range, double width, bool by_draw = false) const;
  Probe at(const Prober& prober, double point, bool by_draw = false) const;

  Values logits;
  double share;
};

}  // namespace nucert::harness::diagnose
