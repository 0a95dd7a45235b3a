// What can and cannot be checked on a server, given what it offers.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "certify/server/offer.h"
#include "harness/model/overlay.h"
#include "harness/model/property.h"

namespace nucert::harness {

struct Reach {
  Description description;
  double tolerance;                             // It covers the error in forcing a row.
  std::map<Property, std::string> unreachable;  // With the reason, to be shown as a need.
  EnumSet<Link> unjudged;                       // Penalties that it accepts, among those.
  std::vector<std::string> scope;               // Sentences for the report.
};

// `concurrent` is whether several requests may be open at once. Throws InputError for the overlay.
Reach reach_of(const Offer& offer, const std::string& url, const Overlay& overlay, bool concurrent);

}  // namespace nucert::harness
