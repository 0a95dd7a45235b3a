// Outside text, made safe for a terminal, a page or a shell.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace nucert::harness {

// Control characters, direction overrides and bytes that are not UTF-8 become visible escapes.
// Line feeds stay only if `keep_lines`.
std::string printable(std::string_view text, bool keep_lines = false);
// Also escapes the characters that mean something in HTML and XML.
std::string markup_safe(std::string_view text);
// A command for people to read, and to paste into any POSIX shell. It has no control characters.
std::string shell_words(const std::vector<std::string>& words);
// For /bin/sh: control characters stay as they are.
std::string posix_words(const std::vector<std::string>& words);

}  // namespace nucert::harness
