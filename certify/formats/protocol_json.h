// The protocol's messages as JSON values, for the formats that embed them.
#pragma once

#include "certify/formats/json.h"
#include "certify/formats/protocol.h"

namespace nucert::harness {

std::optional<bool> optional_flag(const Json& object, const char* key);
// The text of an `error` or an `unsupported`. Null and false mean that there is none.
std::optional<std::string> reason_in(const Json& object, const char* key);

Json from_case(const Case& request, RowEncoding encoding = RowEncoding::kNumbers);
Json from_trial(const Trial& trial);
Case to_case(const Json& object);
// The arguments of a case whose op is known from elsewhere.
Case to_case(const Json& object, Op op);

Json from_reply(const Reply& reply, const Case& request);
Reply to_reply(const Json& object, const Case& request);

Json from_description(const Description& description);
Description to_description(const Json& object);

}  // namespace nucert::harness
