#include "certify/formats/cells.h"

#include <csv.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "certify/formats/file_bytes.h"

namespace nucert::harness {
namespace {

constexpr std::size_t kNone = std::string_view::npos;

// Only a single column leaves the delimiter open for long, so a small sample of the table will do.
constexpr std::size_t kSampledLines = 32;
constexpr std::size_t kSampledBytes = 4096;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

// What libcsv has made of the bytes that it was last given.
struct Parsed {
  std::optional<std::string_view> cell;
  bool record_ended = false;

  static void on_cell(void* text, std::size_t size, void* parsed) {
    static_cast<Parsed*>(parsed)->cell = std::string_view(static_cast<const char*>(text), size);
  }
  static void on_record(int /*terminator*/, void* parsed) {
    static_cast<Parsed*>(parsed)->record_ended = true;
  }
};

// Where a comment starts in the unquoted table[from, to): at a # that follows a blank.
std::size_t find_comment(std::string_view table, std::size_t from, std::size_t to) {
  const std::size_t at = table.substr(0, to).find('#', from);
  const bool found = at != kNone && at > 0 && (table[at - 1] == ' ' || table[at - 1] == '\t') &&
                     !is_spreadsheet_error(table.substr(at, to - at));
  return found ? at : kNone;
}

}  // namespace

CellSplitter::CellSplitter(char delimiter)
    : delimiter_(delimiter), parser_(new csv_parser, [](csv_parser* parser) {
        csv_free(parser);
        delete parser;
      }) {
  csv_init(parser_.get(), 0);
  csv_set_delim(parser_.get(), static_cast<unsigned char>(delimiter));
  csv_set_blk_size(parser_.get(), kSampledBytes);
}

// libcsv tells no positions, so it is given the text up to one delimiter or line end at a time.
std::optional<std::size_t> CellSplitter::split(std::string_view table, std::size_t offset,
                                               const std::function<void(const Cell&)>& use) {
  csv_fini(parser_.get(), nullptr, nullptr, nullptr);
  Parsed parsed;
  const auto parse = [&](std::string_view bytes) {
    return csv_parse(parser_.get(), bytes.data(), bytes.size(), Parsed::on_cell, Parsed::on_record,
                     &parsed) == bytes.size();
  };
  std::vector<std::size_t> empty_cells;
  bool first = true;
  for (std::size_t start = offset, at = offset; !parsed.record_ended;) {
    if (at > table.size()) return std::nullopt;
    std::size_t end = at;
    while (end < table.size() && table[end] != delimiter_ && table[end] != '\n') ++end;
    const bool quoted = trimmed(table.substr(start, end - start)).starts_with('"');
    // A quote inside a plain cell is only a letter, as in a title.
    csv_set_opts(parser_.get(), CSV_REPALL_NL | (quoted ? CSV_STRICT : 0));
    // Whether a line that starts with # is a comment is for the caller to say.
    const bool leads = first && trimmed(table.substr(start, end - start)).starts_with('#');
    const std::size_t comment = quoted || leads ? kNone : find_comment(table, at, end);
    const std::string_view piece = table.substr(at, std::min(end, comment) - at);
    if (comment != kNone) end = std::min(table.find('\n', end), table.size());
    if (!parse(piece) || !parse(end < table.size() ? table.substr(end, 1) : "\n"))
      return std::nullopt;
    at = end + 1;
    if (parsed.cell) {
      const Cell cell{trimmed(*std::exchange(parsed.cell, std::nullopt)), std::exchange(start, at)};
      if (!cell.text.empty()) {
        for (const std::size_t empty : std::exchange(empty_cells, {})) use({"", empty});
        use(cell);
        first = false;
      } else if (delimiter_ != ' ' || quoted) {
        empty_cells.push_back(cell.offset);
      }
    }
    offset = at;
  }
  return std::min(offset, table.size());
}

char find_delimiter(std::string_view table, bool decimal_comma) {
  std::string candidates = decimal_comma && table.find('"') == kNone ? ";\t| " : ";\t|, ";
  std::string seen;
  for (std::size_t lines = 0; lines < kSampledLines && !table.empty();) {
    const std::size_t start = table.rfind('\n') + 1;  // 0 if there is none.
    const std::string_view line = trimmed(table.substr(start, kSampledBytes));
    table = table.substr(0, std::max<std::size_t>(start, 1) - 1);
    if (line.empty() || line.starts_with("# ") || line.starts_with("// ")) continue;
    std::pair<std::size_t, std::size_t> best;
    std::string leaders;
    for (const char candidate : candidates) {
      std::pair<std::size_t, std::size_t> score;  // Digits and letters in numbers, then numbers.
      CellSplitter(candidate).split(line, 0, [&](const Cell& cell) {
        if (!cell_number(cell.text) && !cell_number(cell.text, true)) return;
        score.first += static_cast<std::size_t>(
            std::count_if(cell.text.begin(), cell.text.end(), [](char c) { return c >= '0'; }));
        ++score.second;
      });
      if (score > best) leaders.clear();
      best = std::max(best, score);
      if (score == best) leaders += candidate;
    }
    if (line.starts_with('#') || line.starts_with("//") || best.second == 0) continue;
    candidates = leaders;
    seen += line;
    ++lines;
  }
  const std::size_t found = candidates.find_first_of(seen);
  return found == kNone ? ' ' : candidates[found];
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
    if (comma == 0 || !is_digit(text[comma + 1]) || (decimal_point && !has_thousands(text)))
      return std::nullopt;
    text[comma] = '.';
    if (decimal_point) std::erase(text.erase(comma, 1), ',');
  }
  return parse_double(text);
}

bool has_thousands(std::string_view cell) {
  const std::size_t first = cell.find_first_of("0123456789");
  const std::string_view whole =
      cell.substr(0, cell.find('.')).substr(std::min({first, cell.find('.'), cell.size()}));
  for (std::size_t i = 0; i < whole.size(); ++i) {
    if ((whole.size() - i) % 4 == 0 ? whole[i] != ',' : !is_digit(whole[i])) return false;
  }
  return whole.size() > 4 && whole.front() != '0';
}

bool is_spreadsheet_error(std::string_view cell) {
  cell = trimmed(cell);
  return cell.size() > 2 && cell[0] == '#' &&
         ((cell[1] >= 'A' && cell[1] <= 'Z') || static_cast<unsigned char>(cell[1]) >= 0x80) &&
         cell.find_first_of(" :abcdefghijklmnopqrstuvwxyz") == kNone;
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
