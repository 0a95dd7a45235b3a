#include "nucert/batch.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace nucert {
namespace {

void check_sizes(BatchView rows, std::initializer_list<std::size_t> sizes) {
  for (const std::size_t size : sizes) {
    if (size != rows.size())
      throw InvalidInput(
          "settings, draws, tokens and errors must each have one element for each of the " +
          std::to_string(rows.size()) + " rows");
  }
}

}  // namespace

class BatchSampler::Pool {
 public:
  using Work = std::function<void(Sampler&, std::size_t)>;

  explicit Pool(unsigned threads) : samplers_(std::max(threads, 1U)) {
    for (Sampler& sampler : samplers_) {
      sampler.set_interruption_check([this, is_callers = &sampler == samplers_.data()] {
        if (is_callers) check_for_interruption();
        if (interrupted_) throw std::runtime_error("the batch was interrupted");
      });
    }
    try {
      for (std::size_t i = 1; i < samplers_.size(); ++i)
        helpers_.emplace_back([this, i] { help(samplers_[i]); });
    } catch (...) {
      stop();
      throw;
    }
  }

  ~Pool() { stop(); }
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  std::size_t run(std::span<std::string> errors, const Work& work) {
    std::unique_lock lock(mutex_);
    work_ = &work;
    errors_ = errors;
    next_row_ = 0;
    failed_ = 0;
    interrupted_ = false;
    ++batch_number_;
    lock.unlock();
    if (errors.size() > 1) wake_.notify_all();
    take_rows(samplers_.front(), work);
    // A helper is at most a row behind, which is often less than the time to sleep and be woken.
    const auto deadline = std::chrono::steady_clock::now() + kLongestSpin;
    while (busy_ > 0 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    lock.lock();
    // A helper that has not woken yet need not be waited for: it will find no work.
    work_ = nullptr;
    while (!idle_.wait_for(lock, kTimeBetweenChecks, [&] { return busy_ == 0; })) {
      lock.unlock();
      check_for_interruption();
      lock.lock();
    }
    if (interrupted_) std::rethrow_exception(std::exchange(interruption_, nullptr));
    return failed_;
  }

  void set_work_limit(std::uint64_t limit) {
    for (Sampler& sampler : samplers_) sampler.set_work_limit(limit);
  }
  void set_check(std::function<void()> check) { check_ = std::move(check); }

 private:
  static constexpr std::chrono::microseconds kLongestSpin{200};
  static constexpr std::chrono::milliseconds kTimeBetweenChecks{20};

  void check_for_interruption() {
    try {
      if (check_ && !interrupted_) check_();
    } catch (...) {
      interruption_ = std::current_exception();
      interrupted_ = true;
    }
  }

  void help(Sampler& sampler) {
    std::unique_lock lock(mutex_);
    for (std::uint64_t seen = 0;;) {
      wake_.wait(lock, [&] { return stopping_ || (work_ != nullptr && batch_number_ != seen); });
      if (stopping_) return;
      seen = batch_number_;
      ++busy_;
      const Work& work = *work_;
      lock.unlock();
      take_rows(sampler, work);
      lock.lock();
      if (--busy_ == 0) idle_.notify_one();
    }
  }

  // Rows are taken one at a time, since one that escalates costs as much as many others.
  void take_rows(Sampler& sampler, const Work& work) {
    for (std::size_t row = next_row_++; row < errors_.size() && !interrupted_; row = next_row_++) {
      errors_[row].clear();
      try {
        work(sampler, row);
      } catch (const std::exception& error) {
        errors_[row] = error.what();
        ++failed_;
      }
    }
  }

  void stop() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    wake_.notify_all();
    for (std::thread& helper : helpers_) helper.join();
  }

  std::vector<Sampler> samplers_;
  std::vector<std::thread> helpers_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::condition_variable idle_;
  const Work* work_ = nullptr;
  std::span<std::string> errors_;
  std::uint64_t batch_number_ = 0;
  std::atomic<std::size_t> busy_ = 0;  // Changed only under the mutex.
  bool stopping_ = false;
  std::atomic<std::size_t> next_row_ = 0;
  std::atomic<std::size_t> failed_ = 0;
  std::function<void()> check_;
  std::atomic<bool> interrupted_ = false;
  std::exception_ptr interruption_;
};

BatchSampler::BatchSampler(unsigned threads) : pool_(std::make_unique<Pool>(threads)) {}
BatchSampler::~BatchSampler() = default;
BatchSampler::BatchSampler(BatchSampler&& other) noexcept = default;
BatchSampler& BatchSampler::operator=(BatchSampler&& other) noexcept = default;

std::size_t BatchSampler::sample(BatchView rows, std::span<const Settings> settings,
                                 std::span<const double> draws, std::span<Token> tokens,
                                 std::span<std::string> errors) {
  check_sizes(rows, {settings.size(), draws.size(), tokens.size(), errors.size()});
  const auto sample_row = [&](Sampler& sampler, std::size_t row) {
    tokens[row] = -1;
    tokens[row] = sampler.sample(rows[row], settings[row], draws[row]);
  };
  return pool_->run(errors, std::cref(sample_row));  // A reference, so that nothing is allocated.
}

std::size_t BatchSampler::sample_chain(BatchView rows, std::span<const Chain> chains,
                                       std::span<const double> draws, std::span<Token> tokens,
                                       std::span<std::string> errors) {
  check_sizes(rows, {chains.size(), draws.size(), tokens.size(), errors.size()});
  const auto sample_row = [&](Sampler& sampler, std::size_t row) {
    tokens[row] = -1;
    tokens[row] = sampler.sample_chain(rows[row], chains[row], draws[row]);
  };
  return pool_->run(errors, std::cref(sample_row));
}

void BatchSampler::set_work_limit(std::uint64_t limit) { pool_->set_work_limit(limit); }

void BatchSampler::set_interruption_check(std::function<void()> check) {
  pool_->set_check(std::move(check));
}

std::size_t BatchSampler::for_each_row(std::span<std::string> errors,
                                       const std::function<void(Sampler&, std::size_t)>& work) {
  return pool_->run(errors, work);
}

}  // namespace nucert
