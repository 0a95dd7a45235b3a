// CSV, TSV and whitespace text: which lines and columns hold the rows. docs/files.md has the rules.
#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

#include "certify/formats/cells.h"
#include "certify/formats/text_rows.h"

namespace nucert::harness {
namespace {

constexpr const char* kOpenQuote = "a quote in this line is not closed where its cell ends";

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), text) != words.end();
}

// A number, or what stands where one is mistyped or missing. A line that has one is no header.
bool is_value_like(std::string_view cell) {
  const bool wide_digit = cell >= "\uFF10" && cell < "\uFF1A";
  const bool starts_as_number =
      cell.find_first_of("0123456789") < cell.find_first_not_of("(+-.0123456789");
  return cell_number(cell) || starts_with_error_cell(cell) || wide_digit ||
         (starts_as_number && cell.find(' ') == std::string_view::npos) ||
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

// What the rules ask about a line that may not be a row.
struct Line {
  std::array<std::string, 2> names;  // The first two cells.
  std::size_t cells = 0;
  std::size_t values = 0;
  std::size_t unnamed = 0;  // Cells at the start that pandas leaves without a name.
  std::size_t counted = 0;  // Cells at the end that read 0, 1, 2, ...
  bool fractions = false;
  bool negatives = false;
  bool whole = true;  // No quote is left open.
  std::string_view rest;

  Line() = default;
  Line(std::string_view text, char delimiter) : rest(text) {
    whole = take_record(rest, delimiter, [&](std::string_view cell) {
      if (cells > kMostTokens + unnamed) throw InputError(row_limit_text());
      if (cells < names.size()) names.at(cells) = cell;
      if (unnamed == cells && ((cells == 0 && cell.empty()) || cell.starts_with("Unnamed: ")))
        ++unnamed;
      counted = cell == std::to_string(counted) ? counted + 1 : cell == "0" ? 1 : 0;
      values += is_value_like(cell) ? 1 : 0;
      fractions =
          fractions || (cell.find_first_of(".,") != std::string_view::npos && cell_number(cell));
      negatives = negatives || cell.starts_with('-');
      ++cells;
    });
  }
  bool values_follow_first() const { return values + (is_value_like(names[0]) ? 0 : 1) == cells; }
};

class TableReader {
 public:
  TableReader(std::string_view text, const std::string& name, const RowFileOptions& options)
      : text_(text),
        rest_(text),
        name_(name),
        options_(options),
        delimiter_(find_delimiter(text, options.decimal_comma == true)),
        index_columns_(options.index_column == true ? 1 : 0) {}

  RowFile read() try {
    while (!rest_.empty()) {
      line_ = text_.size() - rest_.size();
      if (!skip_blank_or_comment() && (rows_.count() > 0 || !skip_heading())) read_row();
    }
    if (label_ != std::string_view::npos)
      fail(label_, "this may be a comment or a row's label; pass --comments or --no-comments");
    if (rows_.count() == 0) return {};
    refuse_doubts();
    if (options_.note) options_.note(summary());
    // NumPy and pandas write a single vector as a column.
    if (longest_ == 1) rows_.join_rows();
    return std::move(rows_).finish();
  } catch (const InputError& error) {
    const auto number = std::count(text_.begin(), text_.begin() + line_, '\n') + 1;
    throw InputError(name_ + ":" + std::to_string(number) + ": " + error.what());
  }

 private:
  [[noreturn]] void fail(std::size_t line, const std::string& why) {
    line_ = line;
    throw InputError(why);
  }

  bool skip_blank_or_comment() {
    std::string_view rest = rest_;
    const std::string_view text = trimmed(take_line(rest));
    const bool blank = text.find_first_not_of(",;\t \"") == std::string_view::npos &&
                       std::count(text.begin(), text.end(), '"') % 2 == 0;
    const bool comment = (text.starts_with('#') || text.starts_with("//")) && is_comment(text);
    if (!blank && !comment) return false;
    const bool error = starts_with_error_cell(text) && text.find(' ') == std::string_view::npos;
    if (text == "\"\"" || (error && !options_.comments)) gap_ = std::min(gap_, line_);
    rest_ = rest;
    return true;
  }

  // A line that starts with # may also start with an error cell, or with the label of a token.
  bool is_comment(std::string_view text) {
    if (options_.comments) return *options_.comments;
    const Line line(text, delimiter_);
    const std::string& first = line.names[0];
    if (!line.whole || text == first || first.find(' ') != std::string_view::npos ||
        !line.values_follow_first())
      return true;
    if (index_columns_ == 0) return !starts_with_error_cell(first);
    if (rows_.count() > 0 &&
        (whole_first_ || (!ragged_ && line.cells != longest_ + index_columns_)))
      return true;
    if (first == "#" && delimiter_ != ' ' && line.counted < 2) return false;
    label_ = std::min(label_, line_);
    return true;
  }

  bool skip_heading() {
    start_ = line_;
    const Line line(rest_, delimiter_);
    if (!line.whole) fail(line_, kOpenQuote);
    if (options_.header == false) return false;
    // A line of words is only a title, unless it is as wide as the line below.
    const bool headed =
        headed_ || heading_.cells == line.cells ||
        (delimiter_ == ' ' && heading_.cells > 0 && heading_.cells + index_columns_ == line.cells);
    const bool words = line.values == 0 || (delimiter_ == ' ' && !is_value_like(line.names[0]) &&
                                            2 * line.values < line.cells);
    const bool numbered = line.counted > 0 && line.cells - line.counted <= index_columns_;
    const bool pandas = line.unnamed > 0 && !line.fractions &&
                        (!headed || numbered || (heading_.unnamed > 0 && line.cells > 2));
    if (!words && !pandas) {
      headed_ = headed;
      numbered_start_ = numbered && !headed && !options_.header ? line.counted : 0;
      if (headed || !options_.header) return false;
      if (line_ > 0 && line.values_follow_first() &&
          (line.fractions || line.negatives ||
           (heading_.cells == 1 && line.cells == 2 && !numbered)))
        fail(line_, "--header would drop this line of values; leave it out if the header is above");
    }
    if (pandas && line.names[1].empty() && !options_.index_column)
      fail(line_, "two columns have no name; pass --index-column if only the first is an index");
    if (pandas && options_.index_column != false)
      index_columns_ = std::max(index_columns_, std::min(line.unnamed, line.cells - 1));
    headed_ = headed_ || pandas || !words;
    gap_ = label_ = std::string_view::npos;  // No row stands above a header.
    heading_ = line;
    ++heading_lines_;
    rest_ = line.rest;
    return true;
  }

  void read_row() {
    std::size_t column = 0;
    const bool whole = take_record(rest_, delimiter_, [&](std::string_view cell) {
      if (column == 0 && rows_.count() == 0) first_number_ = cell == "1" ? 1 : 0;
      if (column == 0) {
        whole_first_ = whole_first_ && !cell.empty() &&
                       cell.find_first_not_of("-0123456789") == std::string_view::npos;
        counts_rows_ = counts_rows_ && cell == std::to_string(first_number_ + rows_.count());
      }
      if (++column > index_columns_) add_number(cell, column);
    });
    if (!whole) fail(line_, kOpenQuote);
    if (rows_.open_length() == 0) fail(line_, "this line has an index, and then an empty cell");
    ragged_ = ragged_ || (rows_.count() > 0 && rows_.open_length() != longest_);
    longest_ = std::max(longest_, rows_.open_length());
    rows_.end_row();
    if (longest_ == 1 && rows_.count() > kMostTokens) fail(line_, row_limit_text());
    lines_are_numbers_ =
        lines_are_numbers_ && delimiter_ == ',' && longest_ <= 2 &&
        cell_number(trimmed(text_.substr(line_, text_.find_first_of("#\n", line_) - line_)));
  }

  void add_number(std::string_view cell, std::size_t column) {
    const std::optional<double> value = cell_number(cell, options_.decimal_comma == false);
    if (!value) {
      std::string why = cell.empty() ? " is an empty cell"
                                     : ", \"" + std::string(cell.substr(0, 40)) +
                                           "\", is not a number that a double holds";
      if (cell_number(cell, true))
        why += "; if its commas separate thousands, pass --decimal-point";
      if (delimiter_ == ',' && cell.find(' ') != std::string_view::npos)
        why += "; if commas are decimal marks, pass --decimal-comma";
      if (line_ == start_ && !headed_) why += "; if this line is a header, pass --header";
      if (line_ == start_ && column == 1)
        why += "; if this column is an index, pass --index-column";
      if (column == 1 && cell.starts_with('#')) why += "; if this is a comment, pass --comments";
      fail(line_, "cell " + std::to_string(column) + why);
    }
    rows_.add(*value);
    const bool comma = cell.find(',') != std::string_view::npos && options_.decimal_comma != false;
    commas_ = commas_ || comma;
    sure_comma_ = sure_comma_ || (comma && !cell_number(cell, true));
    // Thousands need a smaller number or a round mask beside them. Logits are not all over 1,000.
    thousands_ = thousands_ || (comma ? cell.ends_with("0,000") || cell.ends_with("1,000")
                                      : std::isfinite(*value));
    points_ = points_ || cell.find('.') != std::string_view::npos;
    later_whole_ = later_whole_ || (line_ != start_ && cell.find_first_not_of("-0123456789") ==
                                                           std::string_view::npos);
    if (points_ && (commas_ || options_.decimal_comma == true))
      fail(line_,
           "numbers have both commas and points; use one decimal mark, or pass "
           "--decimal-point if the commas separate thousands");
  }

  bool may_have_index() const {
    if (options_.index_column || index_columns_ > 0 || longest_ == 1) return false;
    const bool fractions = points_ || commas_;
    const bool numbers_the_rows = counts_rows_ && rows_.count() > 1 && fractions;
    // R, and pandas with spaces, write no header cell above the index.
    const bool has_no_name = counts_rows_ && heading_.cells + 1 == longest_;
    return numbers_the_rows || has_no_name || (headed_ && header_names_an_index(fractions));
  }

  bool header_names_an_index(bool fractions) const {
    const std::string first = stem(heading_.names[0]);
    const std::string second = stem(heading_.names[1]);
    // As in t0,t1 or a,b: the first column is one of a series.
    if (first == second || first + second == "ab") return false;
    if (is_one_of(first, {"id", "ids", "idx", "index", "position", "row", "step", "time", "token",
                          "token id", "token_id", "token_ids"}))
      return true;
    // Whole numbers under any other name stand out beside fractions, or beside t0,t1.
    const bool second_is_numbered = second.size() < heading_.names[1].size();
    return whole_first_ && (fractions || second_is_numbered);
  }

  // Each of these files has two readings, which give different tokens.
  void refuse_doubts() {
    const bool several = rows_.count() > 1;
    if (longest_ == 1 && gap_ != std::string_view::npos)
      fail(gap_,
           "an empty cell or an error in a column would shift the IDs of the tokens below it; if "
           "this is a comment, pass --comments");
    // pandas heads a lone column with 0, and gives every float under it a decimal mark.
    const bool series = (points_ || commas_) && (!later_whole_ || longest_ == 2);
    if (several && numbered_start_ > (series ? 0U : 1U))
      fail(start_,
           "the first row is 0, 1, 2, ..., which may be column numbers or values; pass "
           "--header or --no-header");
    if (may_have_index())
      fail(start_,
           "the first column seems to hold token IDs, steps or another index; pass "
           "--index-column to leave it out, or --no-index-column");
    const bool halves = several && longest_ == 2 && lines_are_numbers_ && heading_.cells != 2;
    if (!options_.decimal_comma &&
        (halves || (commas_ && thousands_ && !sure_comma_ && delimiter_ != ';')))
      fail(start_, std::string("the commas may be decimal marks, or separate ") +
                       (halves ? "cells" : "thousands") +
                       "; pass --decimal-comma or --decimal-point");
  }

  std::string summary() const {
    const auto counted = [](std::size_t count, const std::string& what) {
      return (count == 0 ? "no" : std::to_string(count)) + " " + what + (count > 1 ? "s" : "");
    };
    const std::string shape =
        longest_ == 1 ? "1 row of " + counted(rows_.count(), "token") + " from one column"
                      : counted(rows_.count(), "row") + (ragged_ ? " of up to " : " of ") +
                            counted(longest_, "token");
    return name_ + ": read " + shape + (commas_ ? " with decimal commas; " : "; ") +
           counted(heading_lines_, "header line") + ", " + counted(index_columns_, "index column");
  }

  std::string_view text_;
  std::string_view rest_;
  const std::string& name_;
  const RowFileOptions& options_;
  char delimiter_;
  TextRows rows_;

  // Where lines start: the one being read, the first row, the first that holds no value, and the
  // first comment that could be a labelled row.
  std::size_t line_ = 0;
  std::size_t start_ = 0;
  std::size_t gap_ = std::string_view::npos;
  std::size_t label_ = std::string_view::npos;

  std::size_t index_columns_;
  std::size_t heading_lines_ = 0;
  Line heading_;                    // The last of them.
  bool headed_ = false;             // One of them is the header.
  std::size_t numbered_start_ = 0;  // The first row's length, if it reads 0, 1, 2, ... unheaded.

  // What the rows have shown so far.
  std::size_t longest_ = 0;
  std::size_t first_number_ = 0;
  bool ragged_ = false;
  bool counts_rows_ = true;        // The first column counts up from first_number_.
  bool whole_first_ = true;        // It holds whole numbers.
  bool later_whole_ = false;       // A whole number stands below the first row.
  bool lines_are_numbers_ = true;  // Each line is also one number with a decimal comma.
  bool points_ = false;
  bool commas_ = false;
  bool sure_comma_ = false;  // A comma stands where it cannot separate thousands.
  bool thousands_ = false;   // Some number makes it likely that they do.
};

}  // namespace

RowFile read_table(std::string_view text, const std::string& name, const RowFileOptions& options) {
  return TableReader(text, name, options).read();
}

}  // namespace nucert::harness
