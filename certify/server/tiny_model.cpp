#include "certify/server/tiny_model.h"

#include <cmath>
#include <numeric>

#include "certify/formats/json.h"

namespace nucert::harness::tiny_model {
namespace {

constexpr std::string_view kTablesJson =
#include "tiny_tables.json.inc"
    ;

Values wide_row() {
  Values row;
  for (int place = 0; place < 2048; ++place) {
    const int code = place * 1237 % 2048;
    row.push_back(std::ldexp((code < 1024 ? 1 : -1) * (128 + code % 128), code / 128 % 8 - 15));
  }
  return row;
}

std::vector<FixedTable> read_tables() {
  std::vector<FixedTable> all;
  for (const Json& table : parse_json(kTablesJson)) {
    all.push_back({table.at("rows").get<std::vector<Values>>(),
                   table.at("draft_rows").get<std::vector<Values>>(), table.value("eos", Id{-1})});
  }
  all.push_back({{wide_row()}, {wide_row()}});
  return all;
}

}  // namespace

double low_logprob(Id token) {
  static const double log_total = [] {
    double total = 0;
    for (Id other = 0; other < kLowTokens; ++other) total += std::exp(low_logit(other));
    return std::log(total);
  }();
  return low_logit(token) - log_total;
}

std::string text_of(Id token) {
  if (token < kFirstWord) return {static_cast<char>(token - 2)};
  const Id word = token - kFirstWord;
  return {static_cast<char>('A' + word / 256), static_cast<char>('a' + word / 16 % 16),
          static_cast<char>('a' + word % 16)};
}

const std::vector<FixedTable>& tables() {
  static const std::vector<FixedTable> all = read_tables();
  return all;
}

std::vector<Id> tokens_of(const FixedTable& table) {
  Id first = kLowTokens;
  for (const FixedTable* earlier = tables().data(); earlier != &table; ++earlier)
    first += std::ssize(earlier->rows.front());
  std::vector<Id> tokens(table.rows.front().size());
  std::iota(tokens.begin(), tokens.end(), first);
  if (table.eos >= 0) tokens[table.eos] = kEos;
  return tokens;
}

}  // namespace nucert::harness::tiny_model
