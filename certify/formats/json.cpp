#include "certify/formats/json.h"

#include <algorithm>
#include <cmath>
#include <istream>
#include <limits>
#include <utility>

#include "certify/formats/file_bytes.h"

namespace nucert::harness {
namespace {

constexpr std::pair<std::string_view, double> kBareWords[] = {
    {"Infinity", INFINITY},   {"Inf", INFINITY},   {"NaN", NAN},
    {"-Infinity", -INFINITY}, {"-Inf", -INFINITY}, {"-NaN", NAN}};

// Python writes two things that nlohmann's parser refuses. So a bare NaN or Infinity reaches it as
// null, and the lone surrogate that stands for an undecodable byte as U+FFFD.
class Source : public std::streambuf {
 public:
  explicit Source(std::string_view text) : rest_(text) {}

  std::size_t unread() const { return rest_.size() + (egptr() - gptr()); }
  Json take_null() { return std::exchange(null_, nullptr); }

 private:
  int_type underflow() override {
    if (rest_.empty()) return traits_type::eof();
    const std::string_view piece = next_piece();
    char* const start = const_cast<char*>(piece.data());
    setg(start, start, start + piece.size());
    return traits_type::to_int_type(*start);
  }

  std::string_view next_piece() {
    if (rest_.front() == '\\') {
      const auto lower = [](unsigned char letter) { return std::tolower(letter); };
      const bool surrogate = rest_.size() > 5 && rest_[1] == 'u' && lower(rest_[2]) == 'd';
      if (!surrogate || rest_[3] < '8') return take(2);
      return lower(rest_[3]) < 'c' ? take(12) : take(6, "\\ufffd");
    }
    if (rest_.front() == '"') in_string_ = !in_string_;
    for (const auto& [word, value] : kBareWords) {
      if (in_string_ || rest_.front() != word.front() || !rest_.starts_with(word)) continue;
      null_ = from_number(value);
      return take(word.size(), "null");
    }
    // The value may end at any moment, so this does not look far ahead.
    const std::size_t most = std::min<std::size_t>(rest_.size(), 256);
    std::size_t size = 1;
    while (size < most && rest_[size] != '"' && rest_[size] != '\\' &&
           (in_string_ || (rest_[size] != 'I' && rest_[size] != 'N')))
      ++size;
    // A minus sign stays with the word that may follow it.
    return take(size > 1 && rest_[size - 1] == '-' ? size - 1 : size);
  }

  std::string_view take(std::size_t size, std::string_view stand_in = {}) {
    const std::string_view piece = rest_.substr(0, size);
    rest_.remove_prefix(piece.size());
    return stand_in.empty() ? piece : stand_in;
  }

  std::string_view rest_;
  bool in_string_ = false;
  Json null_;
};

// Passes on what nlohmann's parser finds.
struct Handler {
  bool null() { return scalar(source.take_null()); }
  bool boolean(bool value) { return scalar(value); }
  bool number_integer(std::int64_t value) { return scalar(value); }
  bool number_unsigned(std::uint64_t value) { return scalar(value); }
  bool number_float(double value, const std::string& /*text*/) { return scalar(value); }
  bool string(std::string& text) { return scalar(std::move(text)); }
  static bool binary(Json::binary_t& /*bytes*/) { return false; }
  bool start_object(std::size_t /*size*/) { return open(true); }
  bool start_array(std::size_t /*size*/) { return open(false); }
  bool end_object() { return end_array(); }
  bool end_array() {
    --depth;
    events.close();
    return true;
  }
  bool key(std::string& name) {
    events.key(name);
    return true;
  }
  bool parse_error(std::size_t /*at*/, const std::string& token, const Json::exception& error) {
    constexpr int kNumberOverflow = 406;
    // The library's own place counts the stand-ins, and the token that it quotes may be vast.
    const std::string_view what = error.what();
    const std::size_t start = what.find(" - ") + 3;
    why = error.id == kNumberOverflow
              ? token.substr(0, 40) + " is not a number that a double holds"
              : "not valid JSON: " + std::string(what.substr(start, what.find("; last") - start));
    return false;
  }

  bool scalar(Json value) {
    events.scalar(std::move(value));
    return true;
  }
  bool open(bool object) {
    if (++depth > kMostNesting)
      throw InputError("nested more than " + std::to_string(kMostNesting) + " deep");
    events.open(object);
    return true;
  }

  Source source;
  JsonEvents& events;
  int depth = 0;
  std::string why;
};

// Reads the value at `at`, and moves `at` past it, or to the syntax error that it throws.
void read_value(std::string_view text, std::size_t& at, JsonEvents& events, bool alone) {
  Handler handler{Source(text.substr(at)), events};
  std::istream stream(&handler.source);
  const bool valid = Json::sax_parse(stream, &handler, Json::input_format_t::json, alone);
  at = text.size() - handler.source.unread() - (valid || text.empty() ? 0 : 1);
  if (!valid) throw InputError(handler.why);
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

void dismantle(Json& value) {
  if (!value.is_structured()) return;
  for (Json& member : value) dismantle(member);
  value.clear();
}

void JsonBuilder::open(bool object) {
  open_.push_back(place(object ? Json::object() : Json::array()));
}

Json* JsonBuilder::place(Json value) {
  if (!keep_) return nullptr;
  if (open_.empty()) {
    dismantle(root_);
    return &(root_ = std::move(value));
  }
  Json& parent = *open_.back();
  if (parent.size() == kMostTokens)
    throw InputError("a list is too long; the limit is " + std::to_string(kMostTokens));
  return &(parent.is_object() ? parent[key_] = std::move(value)
                              : parent.emplace_back(std::move(value)));
}

void read_json(std::string_view text, const std::string& name, JsonEvents& events,
               const std::function<void()>& after_each) {
  for (std::size_t at = 0; (at = skip_blanks_and_comments(text, at)) < text.size();) {
    std::size_t blamed = at;
    try {
      read_value(text, blamed, events, false);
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
  read_json(text, name, builder, [&] { use(builder.value()); });
}

Json parse_json(std::string_view text) {
  // The parser would take it for the end of the text.
  if (text.find('\0') != std::string_view::npos) throw InputError("not valid JSON: a zero byte");
  JsonBuilder builder;
  std::size_t at = 0;
  read_value(text, at, builder, true);
  return std::move(builder.value());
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

std::optional<double> number_in(const Json& value) {
  if (value.is_number()) return value.get<double>();
  if (!value.is_string()) return std::nullopt;
  const std::string_view word = value.get_ref<const std::string&>();
  if (word == "-Infinity" || word == "-inf") return -INFINITY;
  if (word == "Infinity" || word == "inf") return INFINITY;
  if (word == "NaN" || word == "nan") return NAN;
  return std::nullopt;
}

double to_number(const Json& value, std::string_view what) {
  if (const std::optional<double> number = number_in(value)) return *number;
  wrong_kind(value, what, "a number or \"-Infinity\"");
}

Values to_numbers(const Json& value, std::string_view what) {
  Values values;
  values.reserve(to_list(value, what).size());
  for (const Json& element : to_list(value, what)) {
    const std::optional<double> number = number_in(element);
    values.push_back(number ? *number
                            : to_number(element, "element " + std::to_string(values.size()) +
                                                     " of " + std::string(what)));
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
