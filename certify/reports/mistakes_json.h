// Failures and mistakes, as a JSON report holds them.
#pragma once

#include "certify/formats/protocol_json.h"
#include "certify/run/verdict.h"

namespace nucert::harness {

inline const std::string& text_at(const Json& object, const char* key) {
  return to_text(required_key(object, key), key);
}
inline bool flag_at(const Json& object, const char* key) {
  return required_key(object, key) == true;
}

Json from_failure(const Failure& failure);
Failure to_failure(const Json& object);
// From an entry of `properties` or of `mistakes`. `count_key` holds its number of failures.
Finding to_finding(const Json& object, Property property, const char* count_key);

Json from_mistake(const MistakeFinding& mistake);
// The report's findings must have been read.
void read_mistakes(const Json& object, Report& report);

}  // namespace nucert::harness
