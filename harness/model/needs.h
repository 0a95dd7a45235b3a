// What a subject must offer for a property to be checked. It keeps the first need that is unmet.
#pragma once

#include <optional>
#include <string>

#include "harness/model/subject.h"

namespace nucert::harness {

// A loop is sent its row again for each token, so it gives many tokens only from rows this short.
inline constexpr std::size_t kLongestStreamInLoop = 256;

class Needs {
 public:
  explicit Needs(const Terms& given) : terms(given) {}

  Needs& that(bool met, std::string_view otherwise);
  Needs& op(EnumSet<Op> ops, std::string_view names);
  Needs& feature(Feature feature);
  Needs& link(Link link);
  Needs& no(Departure departure);
  Needs& tokens(std::size_t least);
  Needs& logits();
  Needs& scenarios() { return that(terms.subject.takes_scenarios(), "needs the op scenario"); }
  Needs& loop() { return op(kLoopOps, "generate or generate_seeded, on logits"); }
  Needs& seeds() { return op(kSeededOps, "sample_seeded or generate_seeded"); }
  // A level at which each step is judged, and not only the distribution.
  Needs& steps();
  Needs& mapped_draws() { return op(kDrawOps, "sample or generate").steps().tokens(2); }
  // Rows on which nothing rounds, which alone tell > from >= (docs/tolerance.md).
  Needs& unrounded_rows();
  Needs& many_tokens(Op single, Op in_loop);

  const std::optional<std::string>& unmet() const { return unmet_; }

  const Terms& terms;

 private:
  std::optional<std::string> unmet_;
};

}  // namespace nucert::harness
