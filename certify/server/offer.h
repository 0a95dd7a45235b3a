// What a server offers, as survey.h finds it out.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "certify/server/api.h"

namespace nucert::harness {

struct Token {
  Id id;
  std::string text;
};

// A forced logit is under 256, where float32 rounds by up to 2^-17. It is rounded as a
// log-probability, a bias, a sum and a quotient, and this allows three times as much.
inline constexpr double kFloatError = 12 * 0x1p-17;

// Twice the largest top-k that engines have as a default, which is 64. Few cases force more.
inline constexpr std::size_t kUsualTokens = 128;

struct Offer {
  enum class Model {
    kAny,          // Only the row of a completion's first token can be known.
    kContextFree,  // Its logits ignore the context, so every step has that row.
    kTiny,         // It is nucert's own, so the logits themselves are known too.
  };

  bool every_step_is_known() const { return model != Model::kAny; }
  bool accepts(Link link) const {
    return link == Link::kLogitBias ? biases : neutral.settings.contains(link);
  }
  bool forces_rows() const { return !tokens.empty(); }

  std::string name;    // Of the model, fit for a report.
  std::string engine;  // As --like names it, if the server said.
  Model model = Model::kAny;
  bool tables = false;  // It is the tiny model's second version, so it can play scenarios.
  // Every request starts from this one. It turns off each setting that the server accepts, and its
  // prompt is one token, unless the server takes only text.
  Completion neutral;
  bool greedy = false;  // It accepts a temperature of 0.
  bool seeds = false;
  bool biases = false;
  bool logprobs = false;
  bool streams = false;
  // These are tried only on tables.
  bool stop_strings = false;
  bool min_tokens = false;
  bool drafts = false;  // It says that it decodes speculatively.
  std::size_t most_choices = 1;
  std::size_t ignored_choices = 0;  // An `n` that it accepts and does not honour, if there is one.
  bool raw_logprobs = true;         // Otherwise they are taken after the bias.
  // Rows are forced on these. No text starts with another, so a completion reads in one way only.
  // With tables there may be none.
  std::vector<Token> tokens;
  std::optional<Id> vocab;
  std::optional<Id> eos;
  // How far a forced logit may be from the one that was wanted. The tiny model's are exact in every
  // type, so there any further error is the server's fault.
  double logit_error = kFloatError;
};

}  // namespace nucert::harness
