// The rows of a text file, packed so that many short ones cost little more than their numbers.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>

#include "certify/formats/input_error.h"
#include "certify/formats/row_file.h"

namespace nucert::harness {

inline std::string row_limit_text() {
  return "a row has too many tokens; the limit is " + std::to_string(kMostTokens);
}

class TextRows {
 public:
  std::size_t count() const { return starts_.size() - 1; }
  std::size_t open_length() const { return values_.size() - starts_.back(); }

  void add(double value) {
    if (open_length() == kMostTokens) throw InputError(row_limit_text());
    values_.push_back(value);
  }
  void end_row() { starts_.push_back(static_cast<std::uint32_t>(values_.size())); }

  void keep_first(std::size_t rows) {
    starts_.resize(rows + 1);
    values_.resize(starts_.back());
  }
  void join_rows() { starts_ = {0, starts_.back()}; }

  RowFile finish() && {
    const auto rows = std::make_shared<const TextRows>(std::move(*this));
    return {rows->count() == 1 && rows->values_.empty() ? 0 : rows->count(),
            [rows](std::size_t index) {
              return Values(rows->values_.begin() + rows->starts_.at(index),
                            rows->values_.begin() + rows->starts_.at(index + 1));
            }};
  }

 private:
  // A deque grows without copying. Each value takes a byte of text or more, so 32 bits count them.
  static_assert(kMostTextBytes <= UINT32_MAX / 2);
  std::deque<double> values_;
  std::deque<std::uint32_t> starts_ = {0};
};

}  // namespace nucert::harness
