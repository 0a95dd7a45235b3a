// Two questions about a server's settings that have no right answer for the judge to hold it to.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "certify/server/server_subject.h"

namespace nucert::harness {

// A sentence on what the server does when each setting is left out of a request.
std::string describe_defaults(ServerSubject& subject, const Offer& offer);
std::uint64_t most_requests_for_defaults(const ServerSubject& subject, const Offer& offer);

// Whether a penalty changes any completion at all. Nothing if the server's seeds cannot tell.
std::optional<bool> has_effect(Link penalty, Client& client, Forcing& forcing, const Offer& offer);
inline constexpr std::uint64_t kRequestsForEffect = 48;

}  // namespace nucert::harness
