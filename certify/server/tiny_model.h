// What the certifier knows of the model that python/nucert/tiny_model.py writes. Any change to that
// model needs a new signature.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "harness/model/subject.h"

namespace nucert::harness::tiny_model {

inline constexpr Id kEos = 0;
inline constexpr Id kSignatureToken = 1;

// After any token below kLowTokens comes one row, on which others are forced with logit_bias.
inline constexpr Id kLowTokens = 768;
inline constexpr Id kFirstWord = 130;
inline constexpr double kTopLogit = -76;
double low_logprob(Id token);
constexpr double low_logit(Id token) {
  return kTopLogit - static_cast<double>(7 * (token + 15) % 16) / 2;
}

// The first version of the model has only that row, and other texts for its words.
inline constexpr std::string_view kFirstSignature = "<nucert-tiny-model-1>";

// The second gives its signature after a question mark, and holds tables.
inline constexpr std::string_view kSignature = "<nucert-tiny-model-2>";
inline constexpr Id kQuestionMark = 2 + '?';
// Of a word, or of a letter of ASCII.
std::string text_of(Id token);
const std::vector<FixedTable>& tables();
// The model's token for each place in the rows of one of those.
std::vector<Id> tokens_of(const FixedTable& table);

}  // namespace nucert::harness::tiny_model
