// What an adapter sees when it watches a sampler draw: the weights among which the draw chooses,
// and the tokens that came when it was steered to some of them. docs/protocol.md has its form.
#pragma once

#include "harness/model/case.h"

namespace nucert::harness {

struct WatchedDraw {
  Values weights;          // All positive. The first are those of `tokens`.
  std::vector<Id> tokens;  // Distinct.
  double floor;            // See ReturnedRow.
};

// The kept set and its weights. A sampler may draw in any order, and map the result to an ID
// afterwards. So a weight to which the draw was not steered goes to the best token that is left,
// which is the reading that is most in the sampler's favour.
Reply reply_from(WatchedDraw draw, const Case& request);

}  // namespace nucert::harness
