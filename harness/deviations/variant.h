// A mistaken sampler gives the right answer to a wrong question. A variant is that question. The
// ordinary judge then compares it with a subject's answer, and so allows for honest rounding and
// for the declared departures.
#pragma once

#include <optional>
#include <vector>

#include "harness/deviations/answer.h"

namespace nucert::harness::diagnose {

struct Variant {
  enum class Outcome {
    kTokens,
    kNothing,   // An empty set, an error or a crash.
    kAnyToken,  // The same, or any tokens from a draw.
    kAnything,  // What follows from NaN cannot be foretold.
  };

  Values row;
  Settings settings;
  Dtype dtype;
  Terms terms;
  Outcome outcome = Outcome::kTokens;
  bool draws = true;       // Tokens were asked for, and not only the kept set.
  std::vector<Id> labels;  // If there are any, the ID that is returned for each token.
  Range judged_draws;      // Any token may come for a draw outside this.
  bool inclusive_draw = false;
  bool strays = false;  // A few random tokens may come from outside the nucleus.
  double (*reported)(double logprob) = nullptr;
  double (*to_logprob)(double reported) = nullptr;
  std::optional<Dtype> logprob_type;  // A narrower type that they are computed in.

  bool on(Link link) const { return reference::is_on(link, settings); }
  bool has_logits() const { return settings.input == Input::kLogits; }
  bool is_valid() const;
};
// Alternatives, of which rounding or a detail of the subject picks one. The first is the likeliest.
using Variants = std::vector<Variant>;

// The question as it was asked. Mistakes are told apart within rounding, whatever the level.
Variant as_asked(const Answer& answer, const Terms& terms);

// What it costs to refute a true variant by chance, which sets how much evidence that takes.
enum class Stakes { kName, kVerdict };

bool allows(const Variant& variant, const Answer& answer, Stakes stakes = Stakes::kName);

// The probability with which each ID is returned, in a row of this length.
Values distribution(const Variant& variant, std::size_t length);

// A typical reply to the request. Random tokens come in proportion to their probabilities.
Reply typical_reply(const Variant& variant, const Case& request, bool with_logprobs);

// A variant's row in rank order, and the sizes that its nucleus may have.
struct Ranking {
  explicit Ranking(const Variant& variant);

  Values weights_by_id(std::size_t length) const;

  std::vector<Id> ids;
  Values logits;
  Values weights;                  // At the draw, by place. They sum to 1.
  Values cut_weights;              // As top-p sees them, likewise.
  std::vector<std::size_t> sizes;  // Where they are many, only those at either end.
  bool many_sizes = false;
  bool open_order = false;  // Rounding or a departure lets some tokens rank either way.
  std::size_t measured;     // How many tokens reach top-p.
  double tolerance;
};

// The chain with this link at `position`, whether or not it had the link before.
Chain with_link_at(Chain chain, Link link, std::size_t position);

// The variant that draws these IDs with these weights, and scans them in the order given if its
// scan is by rank.
Variant drawing(Variant variant, std::vector<Id> ids, const Values& weights, double tolerance);

}  // namespace nucert::harness::diagnose
