// JSON for the rest of formats/. Heavy: keep it out of other headers.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include "certify/formats/input_error.h"
#include "harness/model/case.h"
#include "harness/model/choice.h"

namespace nucert::harness {

using Json = nlohmann::ordered_json;

inline constexpr int kMostNesting = 32;

// Receives a value piece by piece, for a reader that does not want it whole.
class JsonEvents {
 public:
  virtual ~JsonEvents() = default;
  virtual void open(bool object) = 0;  // Otherwise a list.
  virtual void key(std::string_view name) = 0;
  virtual void scalar(Json value) = 0;
  virtual void close() = 0;
};

// Destroying a long list takes as much memory again, and aborts if there is none. This takes none.
void dismantle(Json& value);

// Puts the pieces together. Unless it is to `keep` them, it only finds where the value ends.
class JsonBuilder : public JsonEvents {
 public:
  explicit JsonBuilder(bool keep = true) : keep_(keep) {}
  // NOLINTNEXTLINE(bugprone-exception-escape): only misused iterators would throw.
  ~JsonBuilder() override { dismantle(root_); }
  void open(bool object) override;
  void key(std::string_view name) override { key_ = name; }
  void scalar(Json value) override { place(std::move(value)); }
  void close() override { open_.pop_back(); }

  bool complete() const { return open_.empty(); }
  Json& value() { return root_; }

 private:
  Json* place(Json value);

  bool keep_;
  Json root_;
  std::vector<Json*> open_;
  std::string key_;
};

// As for_each_json, with `after_each` called when a whole value has gone to `events`.
void read_json(std::string_view text, const std::string& name, JsonEvents& events,
               const std::function<void()>& after_each);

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

std::optional<double> number_in(const Json& value);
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
