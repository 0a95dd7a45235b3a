// Many rows at once, on several threads. Answers are those of Sampler, whatever the thread count.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "nucert/sampler.h"

namespace nucert {

// Rows of one length. `stride` is the number of elements from the start of one to the next.
class BatchView {
 public:
  BatchView(RowView first_row, std::size_t rows, std::size_t stride)
      : first_(first_row), rows_(rows), stride_(stride) {}

  std::size_t size() const { return rows_; }
  RowView operator[](std::size_t row) const {
    return {static_cast<const std::byte*>(first_.data()) + row * stride_ * first_.element_bytes(),
            first_.size(), first_.type()};
  }

 private:
  RowView first_;
  std::size_t rows_;
  std::size_t stride_;
};

// Its threads wait between calls. Call it from one thread at a time.
class BatchSampler {
 public:
  // The calling thread is one of them.
  explicit BatchSampler(unsigned threads = 1);
  ~BatchSampler();
  BatchSampler(BatchSampler&& other) noexcept;
  BatchSampler& operator=(BatchSampler&& other) noexcept;

  // Each span has one element for each row. A bad row fails alone: its token is -1 and its error
  // says why. The other errors are cleared. Returns the number of rows that failed.
  std::size_t sample(BatchView rows, std::span<const Settings> settings,
                     std::span<const double> draws, std::span<Token> tokens,
                     std::span<std::string> errors);

  // The same, with a chain for each row.
  std::size_t sample_chain(BatchView rows, std::span<const Chain> chains,
                           std::span<const double> draws, std::span<Token> tokens,
                           std::span<std::string> errors);

  // Calls work(sampler, row) for each of errors.size() rows: a batch of any other Sampler call.
  // Errors are as above.
  std::size_t for_each_row(std::span<std::string> errors,
                           const std::function<void(Sampler&, std::size_t)>& work);

  // As in Sampler, for each row.
  void set_work_limit(std::uint64_t limit);
  // As in Sampler, but called only on the calling thread, also while it waits for the others. If it
  // throws, they stop, and the batch ends with that exception.
  void set_interruption_check(std::function<void()> check);

 private:
  class Pool;
  std::unique_ptr<Pool> pool_;
};

}  // namespace nucert
