// What the certifier knows of the model that python/nucert/tiny_model.py writes. Any change to that
// model needs a new signature.
#pragma once

#include <cmath>
#include <string_view>

#include "harness/model/case.h"

namespace nucert::harness::tiny_model {

inline constexpr Id kVocab = 768;
inline constexpr Id kEos = 0;
inline constexpr Id kSignatureToken = 1;
inline constexpr std::string_view kSignature = "<nucert-tiny-model-1>";
inline constexpr Id kFirstPairOfLetters = 130;
inline constexpr double kTopLogit = -76;

constexpr double logit(Id token) {
  return kTopLogit - static_cast<double>(7 * (token + 15) % 16) / 2;
}

inline double log_total() {
  double total = 0;
  for (Id token = 0; token < kVocab; ++token) total += std::exp(logit(token));
  return std::log(total);
}

}  // namespace nucert::harness::tiny_model
