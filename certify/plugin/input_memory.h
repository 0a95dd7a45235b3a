// Where a plugin's inputs lie during one call, and what it did to them.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

namespace nucert::harness {

class InputMemory {
 public:
  struct Rows {
    const std::byte* data;
    std::size_t stride;  // In bytes. A multiple of 8.
  };
  using Fill = std::function<void(std::size_t row, std::byte* out)>;

  virtual ~InputMemory() = default;
  virtual Rows place(std::size_t rows, std::size_t row_bytes, const Fill& fill) = 0;
  virtual bool was_written() const = 0;
  // Empty if this memory cannot tell.
  virtual std::optional<bool> was_overrun() const = 0;
};

// Read-only pages, with a guard page straight after each row. A fault on either is noted and then
// let through, so the call still ends with an answer. One may exist at a time.
std::unique_ptr<InputMemory> guarded_memory();

// Exact-sized heap blocks, compared afterwards. For fuzzers, where ASan is the guard.
std::unique_ptr<InputMemory> heap_memory();

}  // namespace nucert::harness
