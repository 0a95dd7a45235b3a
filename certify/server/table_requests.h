// The requests of a scenario, on the tables that the tiny model holds.
#pragma once

#include <optional>
#include <vector>

#include "certify/server/forcing.h"

namespace nucert::harness {

// Request `index` of the scenario. Nothing if the server has no such table, or no way to ask it.
std::optional<ForcedRow> request_on_table(const Case& scenario, std::size_t index,
                                          const Offer& offer);

// Its tokens, with the one that stopped it. Nothing if the text has any from outside the table.
std::optional<Reply> reply_on_table(const ScenarioRequest& request, const ForcedRow& sent,
                                    const Completed& completed);

}  // namespace nucert::harness
