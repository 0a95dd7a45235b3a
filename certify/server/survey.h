// Finds out what a server offers, and how well a row can be forced on it.
#pragma once

#include <cstdint>
#include <string>

#include "certify/server/client.h"
#include "certify/server/forcing.h"
#include "certify/server/offer.h"

namespace nucert::harness {

// It usually takes 200 to 600. This allows for a vocabulary in which few tokens are of use.
inline constexpr std::uint64_t kMostSurveyRequests = 2500;

// Fills in the offer, which is the one that `forcing` reads, and the client's dialect. Throws
// SubjectLost with what is missing if no row can be forced. `model` and `engine` may be empty.
void survey(Client& client, Forcing& forcing, Offer& offer, const std::string& model,
            const std::string& engine);

}  // namespace nucert::harness
