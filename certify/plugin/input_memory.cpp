#include "certify/plugin/input_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstring>
#include <deque>
#include <new>
#include <vector>

namespace nucert::harness {
namespace {

// Between rows. As a float of any width it is huge or NaN, so reading it changes the answer.
constexpr int kPoison = 0x7F;

class GuardedMemory : public InputMemory {
 public:
  GuardedMemory() {
    active = this;
    struct sigaction action {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &action, &previous_);
  }

  ~GuardedMemory() override {
    sigaction(SIGSEGV, &previous_, nullptr);
    for (const Mapping& mapping : mappings_) munmap(mapping.start, mapping.size);
  }

  Rows place(std::size_t rows, std::size_t row_bytes, const Fill& fill) override {
    const std::size_t data_bytes = (row_bytes + page_ - 1) / page_ * page_;
    const std::size_t stride = data_bytes + page_;
    void* const memory =
        mmap(nullptr, rows * stride, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    auto* const start = static_cast<std::byte*>(memory);
    mappings_.push_back({start, rows * stride, stride});
    for (std::size_t row = 0; row < rows; ++row) {
      std::byte* const pages = start + row * stride;
      mprotect(pages, data_bytes, PROT_READ | PROT_WRITE);
      std::memset(pages, kPoison, data_bytes - row_bytes);
      fill(row, pages + data_bytes - row_bytes);
      mprotect(pages, data_bytes, PROT_READ);
    }
    return {start + data_bytes - row_bytes, stride};
  }

  bool was_written() const override { return written_; }
  std::optional<bool> was_overrun() const override { return overrun_.load(); }

 private:
  struct Mapping {
    std::byte* start;
    std::size_t size;
    std::size_t stride;
  };

  static void on_fault(int signal, siginfo_t* fault, void* /*context*/) {
    const auto* const address = static_cast<std::byte*>(fault->si_addr);
    for (const Mapping& mapping : active->mappings_) {
      if (fault->si_code <= 0 || address < mapping.start || address >= mapping.start + mapping.size)
        continue;
      const auto offset = static_cast<std::size_t>(address - mapping.start);
      (offset % mapping.stride >= mapping.stride - active->page_ ? active->overrun_
                                                                 : active->written_) = true;
      mprotect(mapping.start + offset / active->page_ * active->page_, active->page_,
               PROT_READ | PROT_WRITE);
      return;
    }
    // An ordinary crash.
    sigaction(signal, &active->previous_, nullptr);
    raise(signal);
  }

  static inline GuardedMemory* active = nullptr;
  const std::size_t page_ = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  std::vector<Mapping> mappings_;
  struct sigaction previous_ {};
  std::atomic<bool> written_ = false;
  std::atomic<bool> overrun_ = false;
};

class HeapMemory : public InputMemory {
 public:
  Rows place(std::size_t rows, std::size_t row_bytes, const Fill& fill) override {
    const std::size_t stride = row_bytes / 8 * 8 + 24;
    std::vector<std::byte>& block =
        blocks_.emplace_back((rows - 1) * stride + row_bytes, std::byte{kPoison});
    for (std::size_t row = 0; row < rows; ++row) fill(row, block.data() + row * stride);
    copies_.push_back(block);
    return {block.data(), stride};
  }

  bool was_written() const override { return blocks_ != copies_; }
  std::optional<bool> was_overrun() const override { return std::nullopt; }

 private:
  std::deque<std::vector<std::byte>> blocks_;
  std::deque<std::vector<std::byte>> copies_;
};

}  // namespace

std::unique_ptr<InputMemory> guarded_memory() { return std::make_unique<GuardedMemory>(); }
std::unique_ptr<InputMemory> heap_memory() { return std::make_unique<HeapMemory>(); }

}  // namespace nucert::harness
