#include "certify/campaign/fuzzer_run.h"

#include <poll.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "certify/runner/interrupt.h"

namespace nucert::harness {
namespace {

constexpr std::size_t kLogTailBytes = 32768;
constexpr std::size_t kMostOutputBytes = std::size_t{256} << 20;

// Closes the descriptor at the end of its stream.
std::string read_some(Descriptor& from) {
  std::array<char, 65536> buffer;
  const ssize_t size = read(from.number(), buffer.data(), buffer.size());
  if (size == 0) from.reset();
  return {buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

std::uint64_t number_after(const std::string& line, std::string_view label) {
  const std::size_t at = line.find(label);
  return at == std::string::npos ? 0 : std::strtoull(line.c_str() + at + label.size(), nullptr, 10);
}

}  // namespace

FuzzerRun::FuzzerRun(const std::vector<std::string>& arguments) : child_(arguments) {
  child_.input.reset();
}

// Progress lines look like "#4096 pulse cov: 812 ...", and the last has the exact count.
void FuzzerRun::read_figures() {
  for (std::size_t end = 0; (end = unfinished_line_.find('\n')) != std::string::npos;
       unfinished_line_.erase(0, end + 1)) {
    const std::string line = unfinished_line_.substr(0, end);
    if (line.starts_with('#') && line.find(" cov: ") != std::string::npos) {
      executions = number_after(line, "#");
      edges = number_after(line, " cov: ");
    }
    executions = std::max(executions, number_after(line, "stat::number_of_executed_units:"));
  }
  if (unfinished_line_.size() > kLogTailBytes) unfinished_line_.clear();
}

std::optional<int> FuzzerRun::update(std::chrono::milliseconds wait) {
  if (child_.output.number() < 0 && child_.errors.number() < 0) return child_.wait_for(wait);
  std::array<pollfd, 2> watched = {
      {{child_.output.number(), POLLIN, 0}, {child_.errors.number(), POLLIN, 0}}};
  poll(watched.data(), watched.size(), static_cast<int>(wait.count()));
  if (watched[0].revents != 0) {
    if (output.size() > kMostOutputBytes) output.clear();
    output += read_some(child_.output);
  }
  if (watched[1].revents != 0) {
    const std::string more = read_some(child_.errors);
    unfinished_line_ += more;
    log_tail += more;
    log_tail.erase(0, log_tail.size() - std::min(log_tail.size(), kLogTailBytes));
    read_figures();
  }
  return std::nullopt;
}

std::optional<int> FuzzerRun::finish() {
  while (!interrupted()) {
    if (const std::optional<int> status = update(std::chrono::milliseconds(50))) return status;
  }
  return std::nullopt;
}

}  // namespace nucert::harness
