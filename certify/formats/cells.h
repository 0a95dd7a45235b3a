// The cells of a table: where they end, and which of them are numbers.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>

struct csv_parser;

namespace nucert::harness {

struct Cell {
  std::string_view text;  // Unquoted and trimmed. It lasts only while it is being handed over.
  std::size_t offset;     // In the table.
};

class CellSplitter {
 public:
  // A space as the delimiter stands for any run of spaces.
  explicit CellSplitter(char delimiter);

  // Hands over the cells of the record that starts at `offset`, without a comment or empty cells at
  // its end. Returns where the next record starts, or nothing if a quote is not closed properly.
  std::optional<std::size_t> split(std::string_view table, std::size_t offset,
                                   const std::function<void(const Cell&)>& use);

 private:
  char delimiter_;
  std::shared_ptr<csv_parser> parser_;
};

// The delimiter under which the last lines hold the most numbers. The first lines may be a title.
char find_delimiter(std::string_view table, bool decimal_comma);

// A comma between digits is a decimal mark, or with `decimal_point` a thousands separator.
std::optional<double> cell_number(std::string_view cell, bool decimal_point = false);

// As in "-10,000", which is also a fraction with a decimal comma.
bool has_thousands(std::string_view cell);

// As in #N/A, #NV or #VALUE!. Spreadsheets write these in capitals, in the user's language.
bool is_spreadsheet_error(std::string_view cell);

std::string_view trimmed(std::string_view text);

}  // namespace nucert::harness
