// JSON for the rest of formats/. Heavy: keep it out of other headers.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "certify/formats/input_error.h"
#include "harness/model/case.h"
#include "harness/model/choice.h"

namespace nucert::harness {

using Json = nlohmann::ordered_json;

inline constexpr int kMostNesting = 32;

// Calls `use` on each value in the text: one document, or JSON Lines. Python's bare
// NaN and Infinity, and lines that start with # or //, are accepted. Errors, those of `use` too,
// come out as InputError with the name and the line.
void for_each_json(std::string_view text, const std::string& name,
                   const std::function<void(const Json&)>& use);

// Exactly one value. Errors carry no place.
Json parse_json(std::string_view text);
// Bytes that are not UTF-8 are replaced.
std::string json_text(const Json& value, int indent = -1);

Json from_number(double value);
Json from_numbers(const Values& values);

// Each of these names `what` when the value is of the wrong kind.
double to_number(const Json& value, std::string_view what);
Values to_numbers(const Json& value, std::string_view what);
std::int64_t to_integer(const Json& value, std::string_view what);
const std::string& to_text(const Json& value, std::string_view what);
const Json::array_t& to_list(const Json& value, std::string_view what);

// Null if the key is absent or null.
const Json* optional_key(const Json& object, const char* key);
const Json& required_key(const Json& object, const char* key);

template <class Enum>
Enum to_enum(const Json& value, std::string_view what) {
  return choice<Enum, InputError>(what, to_text(value, what));
}

// A name, or a list of names.
template <class Enum>
EnumSet<Enum> to_enums(const Json& value, std::string_view what) {
  if (!value.is_array()) return {to_enum<Enum>(value, what)};
  EnumSet<Enum> set;
  for (const Json& name : value) set.add(to_enum<Enum>(name, what));
  return set;
}

template <class Enum>
Json from_enums(EnumSet<Enum> set) {
  Json names = Json::array();
  for (const Enum member : set.members()) names.push_back(name_of(member));
  return names;
}

}  // namespace nucert::harness
