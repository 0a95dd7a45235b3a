// The links of a request, and their order, as JSON. The table of links drives it.
#pragma once

#include "certify/formats/json.h"

namespace nucert::harness {

// Leaves out what is at its default, apart from top_p.
void write_links(const Settings& settings, Json& request);
void read_links(const Json& request, Settings& settings);

Json from_chain(const Chain& chain);
Chain to_chain(const Json& names);

Json from_history(const HistoryRules& rules);
HistoryRules to_history(const Json& object);

std::vector<Id> to_ids(const Json& list, std::string_view what);

}  // namespace nucert::harness
