// Finds the tokens on which rows can be forced, and how well.
#pragma once

#include <string>

#include "certify/server/forcing.h"

namespace nucert::harness {

// Below this, common vocabularies have their control tokens, and bytes that are not text.
inline constexpr Id kFirstPlainToken = 1300;

// Throws SubjectLost.
[[noreturn]] void cannot_judge(const std::string& why);

// The first kUsualTokens, and where log-probabilities are taken.
void find_tokens(Client& client, Forcing& forcing, Offer& offer);
// Whether the model heeds its context, its EOS, and the error in a forced logit.
void measure_model(Client& client, Forcing& forcing, Offer& offer);
// Up to `wanted` in all, if a request may bias that many.
void find_more_tokens(Client& client, Forcing& forcing, Offer& offer, std::size_t wanted);

}  // namespace nucert::harness
