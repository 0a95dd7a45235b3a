// The last stage: integer sums of weights, at a precision that rises until the answer is certain.
// The weights come first from double-double vectors, and then from big integers.
#pragma once

#include <array>
#include <optional>

#include "src/candidates.h"
#include "src/work_meter.h"

namespace nucert::detail {

struct ExactAnswer {
  Crossing crossing;
  int bits;  // The precision that settled it; 0 for exact sums of probabilities.
};

struct ExactRatio {
  bool reaches;
  int bits;
};

// Light tokens, known only by their mass. The top token weighs 1.
struct Tail {
  double mass;
  double error;
};

// It throws PrecisionLimit rather than guess.
class ExactStage {
 public:
  // An earlier stage's guess, if it is about right, spares most of the search.
  ExactAnswer answer(const Candidates<double>& candidates, Question question,
                     std::optional<Crossing> guess);

  // The same in rank order, for the logits that a tail follows. Nothing if it cannot be sure.
  std::optional<Crossing> answer_from_head(const Candidates<double>& head, Tail tail,
                                           double threshold);

  // Whether exp((key - top) / temperature), rounded once, is at least a threshold in (0, 1]. The
  // key is below the top.
  ExactRatio compare_ratio(double key, double top, double temperature, double threshold);

  WorkMeter& meter() { return meter_; }

 private:
  std::array<Scratch<double>, 2> buffers_;
  WorkMeter meter_;
};

}  // namespace nucert::detail
