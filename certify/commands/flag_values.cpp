#include "certify/commands/flag_values.h"

#include <algorithm>
#include <charconv>
#include <sstream>

#include "certify/formats/input_error.h"
#include "harness/model/text.h"

namespace nucert::harness {
namespace {

template <class Number>
std::optional<Number> parsed(std::string_view text) {
  while (text.starts_with(' ') || text.starts_with('+')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value)
                                                                  : std::nullopt;
}

[[noreturn]] void refuse(const std::string& flag, const std::string& text,
                         const std::string& wanted) {
  throw InputError(flag + " must be " + wanted + ", but is \"" + text + "\"");
}

}  // namespace

double number_flag(const std::string& flag, const std::string& text) {
  if (const auto value = parsed<double>(text)) return *value;
  refuse(flag, text, "a number");
}

double number_flag(const std::string& flag, const std::string& text, double least, double most) {
  const double value = number_flag(flag, text);
  if (!(value >= least && value <= most))
    refuse(flag, text, "from " + exact_text(least) + " to " + exact_text(most));
  return value;
}

std::int64_t integer_flag(const std::string& flag, const std::string& text, std::int64_t least,
                          std::int64_t most) {
  const auto value = parsed<std::int64_t>(text);
  if (!value) refuse(flag, text, "a whole number");
  if (*value < least || *value > most)
    refuse(flag, text,
           most == INT64_MAX ? "at least " + std::to_string(least)
                             : "from " + std::to_string(least) + " to " + std::to_string(most));
  return *value;
}

std::uint64_t seed_flag(const std::string& flag, const std::string& text) {
  if (const auto value = parsed<std::uint64_t>(text)) return *value;
  refuse(flag, text, "a whole number from 0 to 2^64 - 1");
}

Values numbers_flag(const std::string& flag, const std::string& text) {
  Values values;
  std::istringstream stream(text);
  for (std::string item; std::getline(stream, item, ',');)
    values.push_back(number_flag("each of " + flag, item));
  return values;
}

Shard shard_flag(const std::string& flag, const std::string& text) {
  const std::size_t slash = std::min(text.find('/'), text.size());
  const std::uint32_t number = parsed<std::uint32_t>(text.substr(0, slash)).value_or(0);
  const std::uint32_t count =
      parsed<std::uint32_t>(text.substr(std::min(slash + 1, text.size()))).value_or(0);
  if (number < 1 || number > count || count > 10000)
    refuse(flag, text, "I/N, with I from 1 to N and N at most 10000");
  return {number, count};
}

}  // namespace nucert::harness
