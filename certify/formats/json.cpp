#include "certify/formats/json.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <utility>

#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include "certify/formats/file_bytes.h"

namespace nucert::harness {
namespace {

// nlohmann's parser refuses the bare NaN and Infinity that Python writes, so RapidJSON's does the
// reading. It hands numbers over as text, since its own conversion is not always correctly rounded.
class Handler : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Handler> {
 public:
  explicit Handler(JsonEvents& events) : events_(events) {}

  // NOLINTBEGIN(readability-identifier-naming): RapidJSON's names.
  bool Null() { return scalar(nullptr); }
  bool Bool(bool value) { return scalar(value); }
  bool String(const char* text, unsigned size, bool /*copy*/) {
    return scalar(std::string(text, size));
  }
  bool RawNumber(const char* text, unsigned size, bool /*copy*/) {
    if (*text == '-' ? integer<std::int64_t>(text, size) : integer<std::uint64_t>(text, size))
      return true;
    const std::optional<double> value = parse_double(digits_.assign(text, size));
    if (!value) throw InputError(digits_.substr(0, 40) + " is not a number that a double holds");
    return scalar(from_number(*value));
  }
  bool Key(const char* text, unsigned size, bool /*copy*/) {
    events_.key({text, size});
    return true;
  }
  bool StartObject() { return open(true); }
  bool StartArray() { return open(false); }
  bool EndObject(unsigned /*size*/) { return close(); }
  bool EndArray(unsigned /*size*/) { return close(); }
  // NOLINTEND(readability-identifier-naming)

 private:
  template <class Integer>
  bool integer(const char* text, unsigned size) {
    Integer value = 0;
    const auto [end, error] = std::from_chars(text, text + size, value);
    return error == std::errc() && end == text + size && scalar(value);
  }
  bool scalar(Json value) {
    events_.scalar(std::move(value));
    return true;
  }
  bool open(bool object) {
    if (++depth_ > kMostNesting)
      throw InputError("nested more than " + std::to_string(kMostNesting) + " deep");
    events_.open(object);
    return true;
  }
  bool close() {
    --depth_;
    events_.close();
    return true;
  }

  JsonEvents& events_;
  int depth_ = 0;
  std::string digits_;
};

// Reads the value at `at`, and moves `at` past it, or to the syntax error that it throws.
void read_value(std::string_view text, std::size_t& at, JsonEvents& events) {
  constexpr unsigned kFlags = rapidjson::kParseStopWhenDoneFlag | rapidjson::kParseNanAndInfFlag |
                              rapidjson::kParseNumbersAsStringsFlag |
                              rapidjson::kParseValidateEncodingFlag;
  rapidjson::MemoryStream stream(text.data() + at, text.size() - at);
  Handler handler(events);
  const rapidjson::ParseResult result = rapidjson::Reader().Parse<kFlags>(stream, handler);
  at += result.IsError() ? result.Offset() : stream.Tell();
  if (result.IsError())
    throw InputError(std::string("not valid JSON: ") + rapidjson::GetParseError_En(result.Code()));
}

std::size_t skip_blanks_and_comments(std::string_view text, std::size_t at) {
  for (;;) {
    at = std::min(text.find_first_not_of(" \t\r\n", at), text.size());
    if (!text.substr(at).starts_with('#') && !text.substr(at).starts_with("//")) return at;
    at = text.find('\n', at);
  }
}

[[noreturn]] void wrong_kind(const Json& value, std::string_view what, const char* wanted) {
  const std::string seen = value.is_structured() ? std::string("an ") + value.type_name()
                                                 : json_text(value).substr(0, 60);
  throw InputError(std::string(what) + " must be " + wanted + ", but is " + seen);
}

}  // namespace

void JsonBuilder::open(bool object) {
  open_.push_back(place(object ? Json::object() : Json::array()));
}

Json* JsonBuilder::place(Json value) {
  if (!keep_) return nullptr;
  if (open_.empty()) return &(root_ = std::move(value));
  Json& parent = *open_.back();
  return &(parent.is_object() ? parent[key_] = std::move(value)
                              : parent.emplace_back(std::move(value)));
}

void read_json(std::string_view text, const std::string& name, JsonEvents& events,
               const std::function<void()>& after_each) {
  for (std::size_t at = 0; (at = skip_blanks_and_comments(text, at)) < text.size();) {
    std::size_t blamed = at;
    try {
      read_value(text, blamed, events);
      std::swap(at, blamed);  // What `after_each` refuses is the value as a whole.
      after_each();
    } catch (const InputError& error) {
      throw InputError(place_in(text, blamed, name) + error.what());
    }
  }
}

void for_each_json(std::string_view text, const std::string& name,
                   const std::function<void(const Json&)>& use) {
  JsonBuilder builder;
  read_json(text, name, builder, [&] { use(builder.take()); });
}

Json parse_json(std::string_view text) {
  JsonBuilder builder;
  std::size_t at = 0;
  read_value(text, at, builder);
  if (text.find_first_not_of(" \t\r\n", at) != std::string_view::npos)
    throw InputError("more follows the JSON value");
  return builder.take();
}

std::string json_text(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json from_number(double value) {
  if (std::isfinite(value)) return value;
  return std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
}

Json from_numbers(const Values& values) {
  Json::array_t list;
  list.reserve(values.size());
  for (const double value : values) list.push_back(from_number(value));
  return list;
}

double to_number(const Json& value, std::string_view what) {
  if (value.is_number()) return value.get<double>();
  if (value == "-Infinity" || value == "-inf") return -std::numeric_limits<double>::infinity();
  if (value == "Infinity" || value == "inf") return std::numeric_limits<double>::infinity();
  if (value == "NaN" || value == "nan") return std::numeric_limits<double>::quiet_NaN();
  wrong_kind(value, what, "a number or \"-Infinity\"");
}

Values to_numbers(const Json& value, std::string_view what) {
  Values values;
  values.reserve(to_list(value, what).size());
  for (const Json& element : value) {
    values.push_back(element.is_number()
                         ? element.get<double>()
                         : to_number(element, "element " + std::to_string(values.size()) + " of " +
                                                  std::string(what)));
  }
  return values;
}

// Any integer is accepted. One beyond 64 bits means the same as the nearest that fits.
std::int64_t to_integer(const Json& value, std::string_view what) {
  constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
  if (value.is_number_unsigned())
    return static_cast<std::int64_t>(std::min<std::uint64_t>(value.get<std::uint64_t>(), kMost));
  if (value.is_number_integer()) return value.get<std::int64_t>();
  if (!value.is_number() || value.get<double>() != std::floor(value.get<double>()))
    wrong_kind(value, what, "an integer");
  const double number = value.get<double>();
  return std::abs(number) < 0x1p63 ? static_cast<std::int64_t>(number)
         : number > 0              ? kMost
                                   : -kMost;
}

const std::string& to_text(const Json& value, std::string_view what) {
  if (!value.is_string()) wrong_kind(value, what, "text");
  return value.get_ref<const std::string&>();
}

const Json::array_t& to_list(const Json& value, std::string_view what) {
  if (!value.is_array()) wrong_kind(value, what, "a list");
  return value.get_ref<const Json::array_t&>();
}

const Json* optional_key(const Json& object, const char* key) {
  if (!object.is_object()) wrong_kind(object, "this", "an object");
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

const Json& required_key(const Json& object, const char* key) {
  if (const Json* value = optional_key(object, key)) return *value;
  throw InputError(std::string("the key \"") + key + "\" is missing");
}

}  // namespace nucert::harness
