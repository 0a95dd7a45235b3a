#include "certify/reports/safe_text.h"

#include <algorithm>

#include <fmt/core.h>

namespace nucert::harness {
namespace {

// The length of the character at the start, or 0 if it must be escaped.
std::size_t harmless_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  const std::size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < length) return 0;
  char32_t code = lead & (0xFFU >> (length + 1));
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    code = code << 6 | (next & 0x3F);
  }
  const char32_t least = length == 2 ? 0xA0 : length == 3 ? 0x800 : 0x10000;
  const bool reorders = (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  const bool no_character =
      (code >= 0xD800 && code <= 0xDFFF) || code == 0xFFFE || code == 0xFFFF || code > 0x10FFFF;
  return code < least || reorders || no_character ? 0 : length;
}

std::string shell_word(const std::string& word, bool for_people) {
  constexpr const char* kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:,@";
  if (!word.empty() && word.find_first_not_of(kPlain) == std::string::npos) return word;
  // Only $'...' can hold control characters without printing them.
  const bool escapes = for_people && printable(word) != word;
  std::string quoted;
  for (const char letter : word) {
    quoted += letter == '\''              ? (escapes ? "\\'" : "'\\''")
              : letter == '\\' && escapes ? "\\\\"
                                          : std::string(1, letter);
  }
  return (escapes ? "$'" + printable(quoted) : "'" + quoted) + "'";
}

std::string shell_line(const std::vector<std::string>& words, bool for_people) {
  std::string line;
  for (const std::string& word : words)
    line += (line.empty() ? "" : " ") + shell_word(word, for_people);
  return line;
}

}  // namespace

std::string printable(std::string_view text, bool keep_lines) {
  std::string safe;
  while (!text.empty()) {
    const std::size_t length = keep_lines && text.front() == '\n' ? 1 : harmless_length(text);
    safe += length > 0 ? std::string(text.substr(0, length))
                       : fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return safe;
}

std::string markup_safe(std::string_view text) {
  std::string safe;
  for (const char letter : printable(text, true)) {
    const std::size_t special = std::string_view("&<>\"'").find(letter);
    constexpr const char* kEntities[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
    safe += special == std::string_view::npos ? std::string(1, letter) : kEntities[special];
  }
  return safe;
}

std::string shell_words(const std::vector<std::string>& words) { return shell_line(words, true); }
std::string posix_words(const std::vector<std::string>& words) { return shell_line(words, false); }

}  // namespace nucert::harness
