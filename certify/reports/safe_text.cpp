#include "certify/reports/safe_text.h"

#include <algorithm>

#include <fmt/format.h>
#include <boost/locale/utf.hpp>

namespace nucert::harness {
namespace {

// The length of the character at the start, or 0 if it must be escaped.
std::size_t harmless_length(std::string_view text) {
  namespace utf = boost::locale::utf;
  auto next = text.begin();
  const utf::code_point code = utf::utf_traits<char>::decode(next, text.end());
  const bool control = code < 0x20 || (code >= 0x7F && code < 0xA0);
  const bool reorders = (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  const bool no_character = !utf::is_valid_codepoint(code) || code == 0xFFFE || code == 0xFFFF;
  return control || reorders || no_character ? 0 : next - text.begin();
}

std::string shell_word(const std::string& word) {
  constexpr const char* kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:,@";
  if (!word.empty() && word.find_first_not_of(kPlain) == std::string::npos) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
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

std::string posix_words(const std::vector<std::string>& words) {
  std::string line;
  for (const std::string& word : words) line += (line.empty() ? "" : " ") + shell_word(word);
  return line;
}

// POSIX sh has no escapes in its quotes, so printf spells the line. It gets the whole line, since
// $(...) would drop a line feed from the end of a word.
std::string shell_words(const std::vector<std::string>& words) {
  std::string line = posix_words(words);
  if (printable(line) == line) return line;
  std::string spelled;
  for (const unsigned char byte : line) {
    // Between double quotes, some interactive shells take ! for their history.
    const bool plain = byte >= ' ' && byte <= '~' && byte != '\\' && byte != '!';
    spelled += plain ? std::string(1, static_cast<char>(byte)) : fmt::format("\\0{:03o}", byte);
  }
  return "eval \"$(printf %b " + shell_word(spelled) + ")\"";
}

}  // namespace nucert::harness
