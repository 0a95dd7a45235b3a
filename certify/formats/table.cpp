// CSV, TSV and whitespace text.
#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdlib>

#include "certify/formats/input_error.h"
#include "certify/formats/row_file.h"

namespace nucert::harness {
namespace {

constexpr std::size_t kNone = std::string_view::npos;
constexpr char kWhitespace = ' ';

struct Line {
  std::size_t number;
  std::string_view text;
};

struct Cell {
  std::string_view text;
  std::size_t column;
};

std::string_view trimmed(std::string_view text) {
  for (std::size_t size = kNone; size != text.size();) {
    size = text.size();
    for (const std::string_view blank : {" ", "\t", "\xC2\xA0"}) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

// Without blank lines, comments and rows of empty cells.
std::vector<Line> content_lines(std::string_view text) {
  std::vector<Line> lines;
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::size_t end = std::min(text.find('\n'), text.size());
    std::string_view line = text.substr(0, end);
    text.remove_prefix(std::min(end + 1, text.size()));
    // A spreadsheet's #NAME? or #N/A is a broken cell, not a comment.
    for (std::size_t at = line.find('#'); at != kNone; at = line.find('#', at + 1)) {
      const bool broken_cell = line.substr(at, 6) == "#NAME?" || line.substr(at, 4) == "#N/A" ||
                               line.substr(at, 5) == "#NUM!" || line.substr(at, 7) == "#VALUE!" ||
                               line.substr(at, 5) == "#DIV/" || line.substr(at, 5) == "#REF!";
      if (!broken_cell && (at == 0 || line[at - 1] == ' ' || line[at - 1] == '\t'))
        line = line.substr(0, at);
    }
    if (!trimmed(line).starts_with("//") && trimmed(line).find_first_not_of(",;\t \"") != kNone)
      lines.push_back({number, line});
  }
  return lines;
}

// From the last lines, since the first may be a title.
char find_delimiter(const std::vector<Line>& lines) {
  for (const char delimiter : {';', '\t', '|', ','}) {
    for (std::size_t back = 1; back <= std::min<std::size_t>(lines.size(), 2); ++back) {
      const std::string_view text = trimmed(lines[lines.size() - back].text);
      const bool is_data = back == 1 || text.find_first_of("0123456789") < 3;
      if (is_data && text.find(delimiter) != kNone &&
          (delimiter != '\t' || text.find(",\t") == kNone))
        return delimiter;
    }
  }
  return kWhitespace;
}

std::vector<Cell> split(std::string_view line, char delimiter) {
  std::vector<Cell> cells;
  bool quoted = false;
  for (std::size_t at = 0, start = 0; at <= line.size(); ++at) {
    if (at < line.size() && line[at] == '"') quoted = !quoted;
    if (at < line.size() &&
        (quoted || (line[at] != delimiter && (delimiter != kWhitespace || line[at] != '\t'))))
      continue;
    std::string_view text = trimmed(line.substr(start, at - start));
    if (delimiter != kWhitespace || !text.empty()) {
      if (text.size() >= 2 && text.front() == '"' && text.back() == '"')
        text = trimmed(text.substr(1, text.size() - 2));
      cells.push_back({text, start + 1});
    }
    start = at + 1;
  }
  // Trailing delimiters pad a shorter row.
  while (cells.size() > 1 && cells.back().text.empty()) cells.pop_back();
  return cells;
}

// A comma inside a cell is a decimal comma.
std::optional<double> to_number(std::string_view cell) {
  std::string text(cell);
  for (const std::string_view minus : {"\xE2\x88\x92", "\xE2\x80\x93"}) {
    if (const std::size_t at = text.find(minus); at != kNone) text.replace(at, minus.size(), "-");
  }
  if (text == "-\xE2\x88\x9E" || text == "-.inf" || text.starts_with("-1.#INF") ||
      text == "-np.inf" || text == "float('-inf')")
    return -INFINITY;
  std::replace(text.begin(), text.end(), ',', '.');
  char* end = nullptr;
  errno = 0;
  const double value = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0' || (errno == ERANGE && std::isinf(value))) return std::nullopt;
  return value;
}

// Words that stand where a number is missing, so a line of them is no header.
bool is_value_like(const Cell& cell) {
  constexpr std::string_view kMissing[] = {"NA", "N/A", "n/a", "null", "NULL", "None", "-", "?"};
  const bool starts_as_number =
      cell.text.find_first_of("0123456789") < cell.text.find_first_not_of("+-.0123456789") &&
      cell.text.find(' ') == kNone;
  return to_number(cell.text) || starts_as_number || cell.text.starts_with('#') ||
         std::find(std::begin(kMissing), std::end(kMissing), cell.text) != std::end(kMissing);
}

// No column is named so, so a row that has one and lacks its first value is not pandas' header.
bool is_fraction(const Cell& cell) {
  return cell.text.find_first_of(".,") != kNone && to_number(cell.text);
}

// As in "token_id,logit", where each line is one token and not a row.
bool names_token_ids(const std::vector<Cell>& cells) {
  constexpr std::string_view kNames[] = {"id", "ids", "token", "token_id", "token id", "token_ids"};
  if (cells.size() != 2) return false;
  std::string name(cells.front().text);
  std::transform(name.begin(), name.end(), name.begin(),
                 [](unsigned char letter) { return std::tolower(letter); });
  return std::find(std::begin(kNames), std::end(kNames), name) != std::end(kNames);
}

class TableReader {
 public:
  TableReader(std::string_view text, const std::string& name, const RowFileOptions& options)
      : lines_(content_lines(text)),
        delimiter_(find_delimiter(lines_)),
        name_(name),
        options_(options),
        has_index_(options.index_column) {}

  std::vector<Values> read() {
    skip_heading();
    if (lines_.empty()) return {};
    const std::size_t first_cell = (has_index_ ? *has_index_ : detect_index()) ? 1 : 0;
    std::vector<Values> rows;
    for (const Line& line : lines_) {
      const std::vector<Cell> cells = split(line.text, delimiter_);
      rows.emplace_back();
      for (std::size_t i = first_cell; i < cells.size(); ++i)
        rows.back().push_back(number_in(line, cells[i]));
    }
    // NumPy and pandas write a single vector as a column.
    if (std::any_of(rows.begin(), rows.end(), [](const Values& row) { return row.size() != 1; }))
      return rows;
    Values column;
    for (const Values& row : rows) column.push_back(row.front());
    return {column};
  }

 private:
  [[noreturn]] void fail(const Line& line, std::size_t column, const std::string& why) const {
    throw InputError(name_ + ":" + std::to_string(line.number) + ":" + std::to_string(column) +
                     ": " + why);
  }

  // A header must not be mistaken for a row, nor a row with a typing error for a header.
  bool is_heading(const std::vector<Cell>& cells) const {
    const auto values =
        static_cast<std::size_t>(std::count_if(cells.begin(), cells.end(), is_value_like));
    return values == 0 || (delimiter_ == kWhitespace && !is_value_like(cells.front()) &&
                           2 * values < cells.size());
  }

  void skip_heading() {
    std::size_t skipped = 0;
    bool has_header = false;
    for (; skipped < lines_.size() && options_.header != false; ++skipped) {
      const std::vector<Cell> cells = split(lines_[skipped].text, delimiter_);
      const bool pandas = cells.size() > 1 &&
                          (cells.front().text.empty() || cells.front().text == "Unnamed: 0") &&
                          !has_header && std::none_of(cells.begin(), cells.end(), is_fraction);
      if (pandas && !has_index_) has_index_ = true;
      if (!has_index_ && names_token_ids(cells)) {
        fail(lines_[skipped], 1,
             "the first column seems to hold token IDs, but a token's ID is its position; pass "
             "--index-column to leave that column out, or --no-index-column");
      }
      if (pandas || is_heading(cells)) {
        // One line of words may be a title; it is the header if it is as wide as the row below.
        has_header = has_header || pandas ||
                     (skipped + 1 < lines_.size() &&
                      cells.size() == split(lines_[skipped + 1].text, delimiter_).size());
      } else if (options_.header && !has_header) {
        has_header = true;
      } else {
        if (!has_header && skipped + 1 < lines_.size() && counts_columns(cells)) {
          fail(lines_[skipped], 1,
               "the first row is 0, 1, 2, ..., which may be column numbers or values; pass "
               "--header or --no-header");
        }
        break;
      }
    }
    lines_.erase(lines_.begin(), lines_.begin() + static_cast<std::ptrdiff_t>(skipped));
  }

  bool counts_columns(const std::vector<Cell>& cells) const {
    for (std::size_t i = 0; i < cells.size(); ++i) {
      if (cells[i].text != std::to_string(i)) return false;
    }
    return cells.size() > 1 || split(lines_.back().text, delimiter_).back().text.find('.') != kNone;
  }

  bool detect_index() const {
    bool labels = true;
    bool counts = lines_.size() > 1;
    bool fractions = false;
    const std::size_t first = split(lines_.front().text, delimiter_).front().text == "1" ? 1 : 0;
    for (std::size_t i = 0; i < lines_.size() && (labels || counts); ++i) {
      const std::vector<Cell> cells = split(lines_[i].text, delimiter_);
      labels = labels && cells.size() > 1 && !cells.front().text.empty() &&
               !is_value_like(cells.front());
      counts = counts && cells.size() > 1 && cells.front().text == std::to_string(first + i);
      fractions = fractions || std::any_of(cells.begin(), cells.end(), is_fraction);
    }
    if (labels || (counts && fractions)) {
      fail(lines_.front(), 1,
           std::string("the first column ") + (labels ? "holds words" : "counts the rows") +
               ", so it may be an index; pass --index-column or --no-index-column");
    }
    return false;
  }

  double number_in(const Line& line, const Cell& cell) {
    const std::optional<double> value = to_number(cell.text);
    if (!value) {
      const bool may_be_header =
          line.number == lines_.front().number && lines_.size() > 1 && !options_.header;
      fail(line, cell.column,
           (cell.text.empty() ? "an empty cell"
                              : "\"" + std::string(cell.text.substr(0, 40)) + "\"") +
               " is not a number that a double holds" +
               (may_be_header ? " (if this line is a header, pass --header)" : ""));
    }
    has_commas_ = has_commas_ || cell.text.find(',') != kNone;
    has_points_ = has_points_ || cell.text.find('.') != kNone;
    if (has_commas_ && has_points_)
      fail(line, cell.column,
           "the file has numbers with a comma and numbers with a point; use one decimal mark, and "
           "no thousands separator");
    return *value;
  }

  std::vector<Line> lines_;
  char delimiter_;
  const std::string& name_;
  const RowFileOptions& options_;
  std::optional<bool> has_index_;
  bool has_commas_ = false;
  bool has_points_ = false;
};

}  // namespace

std::vector<Values> read_table(std::string_view text, const std::string& name,
                               const RowFileOptions& options) {
  return TableReader(text, name, options).read();
}

}  // namespace nucert::harness
