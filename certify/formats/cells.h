// The cells of a table: where they end, and which of them are numbers.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

namespace nucert::harness {

// Removes a record from the front of `text` and hands over its cells, unquoted and trimmed, without
// a comment or empty cells at its end. A space as the delimiter stands for any run of spaces.
// Returns false if a quote is not closed where its cell ends.
bool take_record(std::string_view& text, char delimiter,
                 const std::function<void(std::string_view)>& use);

// The delimiter that finds the most numbers in the last line that has one, or else a space.
char find_delimiter(std::string_view table, bool decimal_comma);

// A comma between digits is a decimal mark, or with `decimal_point` a thousands separator.
std::optional<double> cell_number(std::string_view cell, bool decimal_point = false);

// As in #N/A, #NV or #VALUE!. Spreadsheets write these in capitals, in the user's language.
bool starts_with_error_cell(std::string_view text);

std::string_view take_line(std::string_view& text);
std::string_view trimmed(std::string_view text);

}  // namespace nucert::harness
