// CSV, TSV and whitespace text: which lines and columns hold the rows. docs/files.md has the rules.
#include <algorithm>
#include <array>
#include <cctype>

#include "certify/formats/cells.h"
#include "certify/formats/text_rows.h"

namespace nucert::harness {
namespace {

constexpr std::size_t kNone = std::string_view::npos;

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), text) != words.end();
}

bool is_whole(std::string_view cell) {
  if (cell.starts_with('-')) cell.remove_prefix(1);
  return !cell.empty() && cell.find_first_not_of("0123456789") == kNone;
}

// A number, or what stands where one is mistyped or missing. A line that has one is no header.
bool is_value_like(std::string_view cell) {
  const bool wide_digit = cell >= "\uFF10" && cell < "\uFF1A";
  if (cell.starts_with('(')) cell.remove_prefix(1);  // An accountant's minus.
  return cell_number(cell) || is_spreadsheet_error(cell) || wide_digit ||
         (cell.find_first_of("0123456789") < cell.find_first_not_of("+-.0123456789") &&
          cell.find(' ') == kNone) ||
         is_one_of(cell, {"NA", "N/A", "n/a", "null", "NULL", "None", "-", "?"});
}

// A name in lower case, without its digits: Token3 and token4 are names of one kind.
std::string stem(std::string_view name) {
  std::string letters;
  for (const unsigned char letter : name) {
    if (std::isdigit(letter) == 0) letters += static_cast<char>(std::tolower(letter));
  }
  return letters;
}

// What the rules ask about a line. Its cells are not kept, since there may be millions.
struct Line {
  std::array<std::string, 2> names;  // The first two cells.
  std::size_t cells = 0;
  std::size_t values = 0;
  std::size_t unnamed = 0;  // Cells at the start that pandas leaves without a name.
  std::size_t counted = 0;  // Cells at the end that read 0, 1, 2, ...
  bool fractions = false;
  std::size_t next = 0;

  void add(std::string_view cell) {
    if (cells < names.size()) names.at(cells) = cell;
    unnamed += unnamed == cells && (cell.empty() || cell.starts_with("Unnamed: ")) ? 1 : 0;
    counted = cell == std::to_string(counted) ? counted + 1 : cell == "0" ? 1 : 0;
    values += is_value_like(cell) ? 1 : 0;
    fractions = fractions || (cell.find_first_of(".,") != kNone && cell_number(cell));
    ++cells;
  }
  bool values_follow_first() const {
    return values - (is_value_like(names[0]) ? 1 : 0) + 1 == cells;
  }
};

class TableReader {
 public:
  TableReader(std::string_view text, const std::string& name, const RowFileOptions& options)
      : text_(text),
        name_(name),
        options_(options),
        delimiter_(find_delimiter(text, options.decimal_comma == true)),
        splitter_(delimiter_),
        index_columns_(options.index_column == true ? 1 : 0) {}

  RowFile read() {
    start_ = skip_heading();
    for (std::size_t at = start_; at < text_.size();) at = skip_comments(read_row(at));
    if (rows_.count() == 0) return {};
    refuse_doubts();
    // NumPy and pandas write a single vector as a column.
    const std::size_t length = longest_ == 1 ? rows_.count() : longest_;
    if (longest_ == 1) rows_.join_rows();
    if (options_.note) options_.note(summary(length));
    return std::move(rows_).finish();
  }

 private:
  [[noreturn]] void fail(std::size_t offset, const std::string& why) const {
    throw InputError(place_in(text_, offset, name_) + why);
  }

  std::size_t split(std::size_t at, const std::function<void(const Cell&)>& use) {
    if (const std::optional<std::size_t> next = splitter_.split(text_, at, use)) return *next;
    fail(at, "a quote in this line is not closed where its cell ends");
  }

  Line look_at(std::size_t at) {
    Line line;
    line.next = split(at, [&](const Cell& cell) { line.add(cell.text); });
    return line;
  }

  // A line that starts with # may also be the row of the token #, or start with an error cell.
  bool is_comment(std::size_t at, std::string_view text) {
    if (!text.starts_with('#') && !text.starts_with("//")) return false;
    if (options_.comments || text.find('"') != kNone) return options_.comments != false;
    const Line line = look_at(at);
    const std::string& first = line.names[0];
    if (!line.values_follow_first() || first.find(' ') != kNone) return true;
    if (index_columns_ == 0) return !is_spreadsheet_error(first);
    if (line.cells == 1 || (rows_.count() > 0 && whole_first_)) return true;
    if (delimiter_ != ' ' && line.counted < 2 && (first == "#" || first == "//")) return false;
    fail(at,
         "this may be a comment, or a row whose label starts so; pass --comments or --no-comments");
  }

  // Also skips blank lines, and rows of empty cells.
  std::size_t skip_comments(std::size_t at) {
    for (std::size_t end = 0; at < text_.size(); at = end + 1) {
      end = std::min(text_.find('\n', at), text_.size());
      const std::string_view line = trimmed(text_.substr(at, end - at));
      if (line == "\"\"") empty_cell_ = std::min(empty_cell_, at);
      const bool blank = line.find_first_not_of(",;\t \"") == kNone &&
                         std::count(line.begin(), line.end(), '"') % 2 == 0;
      if (!blank && !is_comment(at, line)) break;
    }
    return std::min(at, text_.size());
  }

  std::size_t skip_heading() {
    std::size_t at = skip_comments(0);
    for (; at < text_.size() && options_.header != false; ++heading_lines_) {
      const Line line = look_at(at);
      const bool numbered = line.counted > 0 && line.cells - line.counted <= index_columns_;
      const bool pandas = line.unnamed > 0 && line.cells > 1 && !line.fractions &&
                          (!header_ || numbered || line.cells > 2);
      const bool words = line.values == 0 || (delimiter_ == ' ' && !is_value_like(line.names[0]) &&
                                              2 * line.values < line.cells);
      if (pandas && options_.index_column != false)
        index_columns_ = std::max(index_columns_, std::min(line.unnamed, line.cells - 1));
      // --header may mean a line above, whose width differs, but not one that has fractions too.
      const bool header_due =
          options_.header && !header_ && !(heading_lines_ > 0 && line.fractions);
      if (!pandas && !words && !header_due) {
        numbered_start_ = numbered && !header_ ? line.counted : 0;
        break;
      }
      empty_cell_ = kNone;  // Above a header, it is only spacing.
      at = skip_comments(line.next);
      heading_cells_ = line.cells;
      // A line of words is a title, unless it is as wide as the line below.
      if (pandas || !words || (at < text_.size() && look_at(at).cells == line.cells))
        header_ = line;
    }
    return at;
  }

  std::size_t read_row(std::size_t at) {
    std::size_t column = 0;
    const std::size_t next = split(at, [&](const Cell& cell) {
      if (column == 0) note_first_cell(cell);
      if (column++ >= index_columns_) add_number(cell, column - 1, at);
    });
    if (rows_.open_length() == 0) fail(at, "this line has an index, and then an empty cell");
    ragged_ = ragged_ || (rows_.count() > 0 && rows_.open_length() != longest_);
    longest_ = std::max(longest_, rows_.open_length());
    rows_.end_row();
    if (longest_ == 1 && rows_.count() > kMostTokens) fail(at, row_limit_text());
    return next;
  }

  void note_first_cell(const Cell& cell) {
    if (rows_.count() == 0) first_number_ = cell.text == "1" ? 1 : 0;
    whole_first_ = whole_first_ && is_whole(cell.text);
    counts_rows_ = counts_rows_ && cell.text == std::to_string(first_number_ + rows_.count());
  }

  void add_number(const Cell& cell, std::size_t column, std::size_t line) {
    const std::string_view text = cell.text;
    const std::optional<double> value = cell_number(text, options_.decimal_comma == false);
    if (!value && cell_number(text, true))
      fail(cell.offset, "if the commas in this number separate thousands, pass --decimal-point");
    if (!value) {
      const bool opens = line == start_;
      fail(cell.offset,
           (text.empty() ? "an empty cell" : '"' + std::string(text.substr(0, 40)) + '"') +
               " is not a number that a double holds" +
               (opens && !header_ ? "; if this line is a header, pass --header" : "") +
               (opens && column == 0 ? "; if this column is an index, pass --index-column" : "") +
               (column == 0 && text.starts_with('#') ? "; if this is a comment, pass --comments"
                                                     : ""));
    }
    if (rows_.open_length() == kMostTokens) fail(cell.offset, row_limit_text());
    rows_.add(*value);
    const bool comma = text.find(',') != kNone && options_.decimal_comma != false;
    commas_ = commas_ || comma;
    points_ = points_ || text.find('.') != kNone;
    if (points_ && (commas_ || options_.decimal_comma == true))
      fail(cell.offset,
           "numbers have both commas and points; use one decimal mark, or pass "
           "--decimal-point if the commas separate thousands");
    sure_comma_ = sure_comma_ || (comma && !has_thousands(text));
    later_whole_ = later_whole_ || (line != start_ && is_whole(text));
    // The part after a decimal comma starts with a digit, and follows the comma at once.
    halves_ = halves_ &&
              (column == 0 ? text_[cell.offset] != '"'
                           : std::isdigit(static_cast<unsigned char>(text_[cell.offset])) != 0);
  }

  bool may_have_index() const {
    if (options_.index_column || index_columns_ > 0 || longest_ == 1) return false;
    const bool fractions = points_ || commas_;
    if (counts_rows_ && rows_.count() > 1 && fractions) return true;
    // R, and pandas with spaces, write no header cell above the index.
    if (counts_rows_ && heading_cells_ + 1 == longest_) return true;
    if (!header_) return false;
    const std::string first = stem(header_->names[0]);
    const std::string second = stem(header_->names[1]);
    if (first == second || (first == "a" && second == "b")) return false;
    const bool second_is_numbered = second.size() < header_->names[1].size();
    return (whole_first_ && (fractions || second_is_numbered)) ||
           is_one_of(first, {"id", "ids", "idx", "index", "position", "row", "step", "time",
                             "token", "token id", "token_id", "token_ids"});
  }

  // Each of these files has two readings, which give different tokens.
  void refuse_doubts() const {
    if (longest_ == 1 && empty_cell_ != kNone)
      fail(empty_cell_, "an empty cell in a column would shift the IDs of the tokens below it");
    // pandas heads a lone column with 0, and gives every float under it a decimal mark.
    const bool series =
        numbered_start_ == 1 && (points_ || commas_) && (!later_whole_ || longest_ == 2);
    if (rows_.count() > 1 && (numbered_start_ > 1 || series))
      fail(start_,
           "the first row is 0, 1, 2, ..., which may be column numbers or values; pass "
           "--header or --no-header");
    if (may_have_index())
      fail(start_,
           "the first column seems to hold token IDs, steps or another index; pass "
           "--index-column to leave it out, or --no-index-column");
    if (options_.decimal_comma) return;
    if (delimiter_ == ',' && longest_ == 2 && rows_.count() > 1 && halves_ && !points_ &&
        !commas_ && index_columns_ == 0 && (!header_ || header_->cells != 2))
      fail(start_,
           "this may be one column with decimal commas, or rows of two whole numbers; pass "
           "--decimal-comma or --decimal-point");
    if (commas_ && !sure_comma_ && delimiter_ != ';')
      fail(start_,
           "the commas in numbers may be decimal marks or separate thousands; pass "
           "--decimal-comma or --decimal-point");
  }

  std::string summary(std::size_t length) const {
    const auto counted = [](std::size_t count, const std::string& what) {
      return (count == 0 ? "no" : std::to_string(count)) + " " + what + (count > 1 ? "s" : "");
    };
    return name_ + ": read " + counted(rows_.count(), "row") + (ragged_ ? " of up to " : " of ") +
           counted(length, "token") + (longest_ == 1 ? " from one column" : "") +
           (commas_ ? " with decimal commas" : "") + "; " + counted(heading_lines_, "header line") +
           ", " + counted(index_columns_, "index column");
  }

  std::string_view text_;
  const std::string& name_;
  const RowFileOptions& options_;
  char delimiter_;
  CellSplitter splitter_;
  TextRows rows_;

  std::size_t index_columns_;
  std::size_t heading_lines_ = 0;
  std::size_t heading_cells_ = 0;  // In the last of them.
  std::optional<Line> header_;
  std::size_t start_ = 0;           // Of the first row.
  std::size_t numbered_start_ = 0;  // Its length, if it reads 0, 1, 2, ... under no header.
  std::size_t longest_ = 0;
  bool ragged_ = false;

  // What the cells have shown so far.
  std::size_t empty_cell_ = kNone;  // The first line that holds only "".
  std::size_t first_number_ = 0;
  bool counts_rows_ = true;   // The first column counts up from first_number_.
  bool whole_first_ = true;   // It holds whole numbers.
  bool later_whole_ = false;  // A whole number stands below the first row.
  bool points_ = false;
  bool commas_ = false;
  bool sure_comma_ = false;  // A comma stands where it cannot separate thousands.
  bool halves_ = true;       // The cells could be the halves of numbers with a decimal comma.
};

}  // namespace

RowFile read_table(std::string_view text, const std::string& name, const RowFileOptions& options) {
  return TableReader(text, name, options).read();
}

}  // namespace nucert::harness
