#include "certify/formats/cells.h"

#include <csv.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "certify/formats/file_bytes.h"

namespace nucert::harness {
namespace {

constexpr std::size_t kNone = std::string_view::npos;
// A line may have millions of cells, so it is split a piece at a time.
constexpr std::size_t kPieceBytes = 4096;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

// Holds what libcsv finds, since an exception must not pass through its callbacks.
struct Record {
  csv_parser parser{};
  std::vector<std::string> cells;
  bool ended = false;

  static void on_cell(void* text, std::size_t size, void* self) {
    Record& record = *static_cast<Record*>(self);
    if (text == nullptr && csv_get_delim(&record.parser) == ' ') return;
    const std::string_view cell(static_cast<const char*>(text), size);
    // A blank in quotes is a token's name, and not a name left out.
    record.cells.emplace_back(size > 0 && trimmed(cell).empty() ? " " : trimmed(cell));
  }
  static void on_end(int /*terminator*/, void* self) { static_cast<Record*>(self)->ended = true; }
  ~Record() { csv_free(&parser); }
};

// A comment starts at a # that follows a blank, outside quotes.
std::string_view without_comment(std::string_view line) {
  bool quoted = false;
  for (std::size_t at = line.find_first_not_of(" \t"); at < line.size() - 1; ++at) {
    quoted = quoted != (line[at] == '"');
    if (line[at + 1] == '#' && (line[at] == ' ' || line[at] == '\t') && !quoted &&
        !starts_with_error_cell(line.substr(at + 1)))
      return line.substr(0, at);
  }
  return line;
}

// As in "-10,000" or "1,234,567.5".
bool has_thousands(std::string_view cell) {
  cell.remove_prefix(cell.find_first_not_of("+-"));
  cell = cell.substr(0, cell.find('.'));
  for (std::size_t i = 0; i < cell.size(); ++i) {
    if ((cell.size() - i) % 4 == 0 ? cell[i] != ',' : !is_digit(cell[i])) return false;
  }
  return cell.size() > 4 && cell.front() != '0';
}

}  // namespace

bool take_record(std::string_view& text, char delimiter,
                 const std::function<void(std::string_view)>& use) {
  std::string_view line = without_comment(take_line(text));
  // Where no cell starts with a quote, one is only a letter, as in a title.
  const bool quotes = line.starts_with('"') || line.find(std::string{delimiter, '"'}) != kNone;
  Record record;
  csv_init(&record.parser, CSV_REPALL_NL | CSV_EMPTY_IS_NULL | (quotes ? CSV_STRICT : 0));
  csv_set_delim(&record.parser, static_cast<unsigned char>(delimiter));
  std::vector<bool> blanks;  // Whether each of the cells that wait for a later one is a space.
  for (std::size_t at = 0; !record.ended;) {
    if (at > line.size()) {  // The line ended inside quotes.
      if (text.empty()) return false;
      line = take_line(text);
      at = 0;
    }
    const std::string_view piece = at < line.size() ? line.substr(at, kPieceBytes) : "\n";
    at += piece.size();
    if (csv_parse(&record.parser, piece.data(), piece.size(), Record::on_cell, Record::on_end,
                  &record) != piece.size())
      return false;
    for (const std::string& cell : record.cells) {
      if (cell.empty() || cell == " ") {
        blanks.push_back(!cell.empty());
        continue;
      }
      for (const bool space : blanks) use(space ? " " : "");
      blanks.clear();
      use(cell);
    }
    record.cells.clear();
  }
  return true;
}

char find_delimiter(std::string_view table, bool decimal_comma) {
  const char* const candidates = decimal_comma && table.find('"') == kNone ? ";\t| " : ";\t|, ";
  for (std::size_t end = table.size(), start = 0; end != kNone; end = start - 1) {
    start = table.substr(0, end).rfind('\n') + 1;  // 0 if there is none.
    const std::string_view line = without_comment(trimmed(table.substr(start, end - start)));
    if (line.starts_with('#') || line.starts_with("//")) continue;
    std::pair<int, char> best;
    for (const char candidate : std::string_view(candidates)) {
      std::string_view piece = line.substr(0, kPieceBytes);
      int numbers = 0;
      if (piece.find(candidate) == kNone) continue;
      take_record(piece, candidate, [&](std::string_view cell) {
        numbers += !cell.starts_with(',') && (cell_number(cell) || cell_number(cell, true)) ? 1 : 0;
      });
      if (numbers > best.first) best = {numbers, candidate};
    }
    if (best.first > 0) return best.second;
  }
  return ' ';
}

std::optional<double> cell_number(std::string_view cell, bool decimal_point) {
  std::string text(cell);
  for (const std::string_view minus : {"\u2212", "\u2013"}) {
    for (std::size_t at = 0; (at = text.find(minus, at)) != kNone;)
      text.replace(at, minus.size(), 1, '-');
  }
  if (text == "-\u221E" || text == "-.inf" || text.starts_with("-1.#INF") || text == "-np.inf" ||
      text == "float('-inf')")
    return -INFINITY;
  if (const std::size_t comma = text.find(','); comma != kNone) {
    if (!decimal_point && is_digit(text[comma + 1])) text[comma] = '.';
    if (decimal_point && has_thousands(text)) std::erase(text, ',');
  }
  return parse_double(text);
}

bool starts_with_error_cell(std::string_view text) {
  const std::string_view cell = text.substr(0, text.find_first_of(";\t|, "));
  return cell.size() > 2 && cell[0] == '#' && static_cast<unsigned char>(cell[1]) >= 'A' &&
         cell != "#TODO" && cell != "#FIXME" && cell != "#NOTE" &&
         cell.find_first_of(":abcdefghijklmnopqrstuvwxyz") == kNone;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

std::string_view trimmed(std::string_view text) {
  for (std::size_t size = kNone; size != text.size();) {
    size = text.size();
    for (const std::string_view blank : {" ", "\t", "\u00A0"}) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

}  // namespace nucert::harness
