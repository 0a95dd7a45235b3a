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

struct Offer {
  enum class Model {
    kAny,          // Only the row of a completion's first token can be known.
    kContextFree,  // Its logits ignore the context, so every step has that row.
    kTiny,         // It is nucert's own, so the logits themselves are known too.
  };

  bool every_step_is_known() const { return model != Model::kAny; }
  bool accepts(Link link) const { return neutral.settings.contains(link); }

  std::string name;    // Of the model, fit for a report.
  std::string engine;  // As --like names it, if the server said.
  Model model = Model::kAny;
  // Every request starts from this one. It turns off each setting that the server accepts, and its
  // prompt is one token, unless the server takes only text.
  Completion neutral;
  bool greedy = false;  // It accepts a temperature of 0.
  bool seeds = false;
  std::size_t most_choices = 1;
  std::size_t ignored_choices = 0;  // An `n` that it accepts and does not honour, if there is one.
  bool raw_logprobs = true;         // Otherwise they are taken after the bias.
  // Rows are forced on these. No text starts with another, so a completion reads in one way only.
  std::vector<Token> tokens;
  std::optional<Id> eos;
  double logit_error = 0;  // How far a forced logit may be from the one that was wanted.
};

}  // namespace nucert::harness
