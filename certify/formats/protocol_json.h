// The protocol's messages as JSON values, for the formats that embed them.
#pragma once

#include "certify/formats/json.h"
#include "harness/model/subject.h"

namespace nucert::harness {

Json from_case(const Case& request);
Case to_case(const Json& object);
// The arguments of a case whose op is known from elsewhere.
Case to_case(const Json& object, Op op);

Json from_reply(const Reply& reply, const Case& request);
Reply to_reply(const Json& object, const Case& request);

Json from_description(const Description& description);
Description to_description(const Json& object);

}  // namespace nucert::harness
