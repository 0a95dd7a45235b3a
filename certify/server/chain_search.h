// Finds the order of an unknown server's links, and what its penalties read, by experiment.
#pragma once

#include "certify/server/offer.h"
#include "harness/model/subject.h"

namespace nucert::harness {

struct FoundChain {
  Chain chain;
  HistoryRules history;
  bool fits = true;  // Otherwise some answer was wrong under every order, and was set aside.
};

// Only `links` are turned on. The edits are taken to come before the other links. Of the orders
// that no experiment tells apart, it gives the first, counting from the default one.
FoundChain search_chain(Subject& server, const Offer& offer, EnumSet<Link> links);

}  // namespace nucert::harness
