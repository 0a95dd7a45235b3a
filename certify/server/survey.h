// Finds out what a server offers.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "certify/server/client.h"
#include "certify/server/forcing.h"
#include "certify/server/offer.h"

namespace nucert::harness {

// The tiny model takes under 100. Another may take 4,000 to name the tokens of the longest row, and
// a server that is not known as many again to show the order of its links.
inline constexpr std::uint64_t kMostSurveyRequests = 10000;

struct SurveyAims {
  std::string model;   // It may be empty.
  std::string engine;  // From --like, or empty.
  std::optional<Api> api;
  std::size_t longest_row;  // That should be forced, as far as the server allows.
};

// Fills in the offer, which is the one that `forcing` reads, and the client's dialect. Throws
// SubjectLost with what is missing if the server can be given no row.
void survey(Client& client, Forcing& forcing, Offer& offer, const SurveyAims& aims);

}  // namespace nucert::harness
