// One of the ways in which a subject takes rows, and how to make values fit it.
#pragma once

#include <optional>
#include <vector>

#include "harness/generate/random.h"
#include "harness/model/subject.h"
#include "reference/masses.h"

namespace nucert::harness {

// Logits in extended precision, so that logarithms of simple weights give simple probabilities.
using Sketch = std::vector<reference::Mass>;

struct Form {
  const Terms* terms;
  Op op;
  Input input;
  Dtype dtype;
  Scan scan;
  bool tries_greedy = true;  // A temperature of 0 is kept even without the feature greedy.

  Dtype arithmetic() const { return terms->subject.arithmetic_for(dtype); }
  bool exact() const { return terms->level == Level::kExact; }
  // Whether each token can be held to its own draw. If not, tokens can only be counted.
  bool maps_draws() const { return kDrawOps.has(op) && terms->level != Level::kDistribution; }
  bool is_random() const { return op != Op::kNucleus && !maps_draws(); }
  std::size_t length_near(std::size_t wanted) const;

  // The largest logit to send at this temperature. Below the exact level, a subject may divide
  // first, so that must not overflow. But ordinary logits are sent at any temperature.
  double logit_limit(double temperature) const;
  // The same for the distance between two logits.
  double span_limit(double temperature) const;

  // Clamps and rounds logits, or turns them into probabilities that sum to 1 within rounding.
  Values row_from(const Sketch& logits, double temperature) const;
  Values normalised(const Sketch& weights) const;
  // Moves the sum of these probabilities as near to 1 as small changes to them can.
  Values balanced(Values probs) const;

  // The nearest value that the subject takes for a link, in its arithmetic.
  double setting_near(Link link, double wanted) const;
  // The nearest valid settings that it takes, with this form's input and scan.
  Settings conformed(Settings settings) const;
  // Whether the edits leave a valid row, within the limits on logits.
  bool takes(const Values& row, const Settings& settings) const;

  double top_p_near(double wanted) const;
  // A top_p that cuts next to nothing, yet is one that a sum will reach.
  double widest_top_p() const;
  double draw_near(double wanted) const;
  double last_draw() const { return step_by(arithmetic(), 1, -1); }
};

// Chooses among the declared forms whose op is in `ops`, or among all if there is none.
Form choose_form(const Terms& terms, EnumSet<Op> ops, std::optional<Input> input, Random& random);

}  // namespace nucert::harness
