#include "certify/formats/json.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace nucert::harness {
namespace {

// One value cut from a text, with bare non-finite numbers quoted.
struct Extract {
  std::string json;
  std::vector<std::size_t> inserted;  // Where each added quote stands in `json`.
  std::size_t end;                    // In the text.
};

struct SyntaxError {
  std::size_t offset;
  std::string why;
};

Extract extract_value(std::string_view text, std::size_t start) {
  Extract value{.end = start};
  int depth = 0;
  bool in_string = false;
  for (std::size_t& at = value.end; at < text.size();) {
    const char next = text[at];
    std::size_t length = in_string && next == '\\' ? 2 : 1;
    if (next == '"') in_string = !in_string;
    if (!in_string && depth == 0 && next == '\n') break;
    if (!in_string && (next == 'N' || next == 'I' || next == '-')) {
      for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
        if (text.substr(at).starts_with(word)) length = word.size();
      }
    }
    const bool quote = !in_string && length > 1;
    if (quote) {
      value.inserted.push_back(value.json.size());
      value.inserted.push_back(value.json.size() + length + 1);
      value.json += '"' + std::string(text.substr(at, length)) + '"';
    } else {
      value.json += text.substr(at, length);
    }
    at = std::min(at + length, text.size());
    if (in_string) continue;
    if ((next == '[' || next == '{') && ++depth > kMostNesting) {
      throw SyntaxError{at - 1, "nested more than " + std::to_string(kMostNesting) + " deep"};
    }
    if ((next == ']' || next == '}') && --depth <= 0) break;
  }
  return value;
}

// Returns the value, and moves `at` past it.
Json parse_at(std::string_view text, std::size_t& at) {
  const Extract value = extract_value(text, at);
  const std::size_t start = std::exchange(at, value.end);
  const auto reason = [](const Json::exception& error) {
    const std::string what = error.what();
    const std::size_t dash = what.find(" - ");
    return "not valid JSON: " +
           what.substr(dash == std::string::npos ? what.find("] ") + 2 : dash + 3, 160);
  };
  try {
    return Json::parse(value.json);
  } catch (const Json::parse_error& error) {
    const std::size_t offset =
        std::min(std::max<std::size_t>(error.byte, 1) - 1, value.json.size());
    const auto quotes = std::lower_bound(value.inserted.begin(), value.inserted.end(), offset) -
                        value.inserted.begin();
    throw SyntaxError{start + offset - static_cast<std::size_t>(quotes), reason(error)};
  } catch (const Json::exception& error) {
    throw SyntaxError{start, reason(error)};
  }
}

std::size_t skip_blanks_and_comments(std::string_view text, std::size_t at) {
  for (;;) {
    at = std::min(text.find_first_not_of(" \t\r\n", at), text.size());
    if (!text.substr(at).starts_with('#') && !text.substr(at).starts_with("//")) return at;
    at = text.find('\n', at);
  }
}

std::string place(std::string_view text, std::size_t offset, const std::string& name) {
  const std::string_view before = text.substr(0, offset);
  const std::size_t line_start = before.rfind('\n') + 1;  // 0 if there is none.
  return name + ":" + std::to_string(std::count(before.begin(), before.end(), '\n') + 1) + ":" +
         std::to_string(before.size() - line_start + 1) + ": ";
}

[[noreturn]] void wrong_kind(const Json& value, std::string_view what, const char* wanted) {
  const std::string seen = value.is_structured() ? std::string("an ") + value.type_name()
                                                 : json_text(value).substr(0, 60);
  throw InputError(std::string(what) + " must be " + wanted + ", but is " + seen);
}

}  // namespace

void for_each_json(std::string_view text, const std::string& name,
                   const std::function<void(const Json&)>& use) {
  for (std::size_t at = 0; (at = skip_blanks_and_comments(text, at)) < text.size();) {
    const std::size_t start = at;
    try {
      use(parse_at(text, at));
    } catch (const SyntaxError& error) {
      throw InputError(place(text, error.offset, name) + error.why);
    } catch (const InputError& error) {
      throw InputError(place(text, start, name) + error.what());
    }
  }
}

Json parse_json(std::string_view text) {
  try {
    std::size_t at = std::min(text.find_first_not_of(" \t\r\n"), text.size());
    Json value = parse_at(text, at);
    if (text.find_first_not_of(" \t\r\n", at) != std::string_view::npos)
      throw InputError("more follows the JSON value");
    return value;
  } catch (const SyntaxError& error) {
    throw InputError(error.why);
  }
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
