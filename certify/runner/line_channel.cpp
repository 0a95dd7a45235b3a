#include "certify/runner/line_channel.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>

#include "certify/runner/interrupt.h"
#include "harness/model/subject.h"

namespace nucert::harness {
namespace {

constexpr std::size_t kMostBannerBytes = std::size_t{64} << 20;
constexpr std::size_t kErrorTailBytes = 2000;
constexpr int kInterruptCheckMilliseconds = 50;
using Buffer = std::array<char, 65536>;

}  // namespace

LineChannel::LineChannel(int to_subject, int from_subject, int errors)
    : to_subject_(to_subject), from_subject_(from_subject), errors_(errors) {
  for (const int descriptor : {to_subject, from_subject, errors}) {
    if (descriptor >= 0) fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK);
  }
}

// Leaves pending_ empty, or starting with the '{' of a reply.
void LineChannel::skip_banners() {
  if (pending_.starts_with("\xEF\xBB\xBF")) pending_.erase(0, 3);
  std::size_t at = 0;
  while (at < pending_.size() && (in_banner_ || pending_[at] != '{')) {
    const std::size_t line_end = pending_.find('\n', at);
    in_banner_ = line_end == std::string::npos;
    at = in_banner_ ? pending_.size() : line_end + 1;
  }
  skipped_ += at;
  pending_.erase(0, at);
}

// Returns false at the end of the stream.
bool LineChannel::read_output() {
  Buffer buffer;
  const ssize_t size = read(from_subject_, buffer.data(), buffer.size());
  if (size <= 0) return size < 0 && (errno == EAGAIN || errno == EINTR);
  pending_.append(buffer.data(), static_cast<std::size_t>(size));
  skip_banners();
  return true;
}

void LineChannel::read_errors() {
  if (errors_ < 0) return;
  Buffer buffer;
  const ssize_t size = read(errors_, buffer.data(), buffer.size());
  if (size == 0) errors_ = -1;
  if (size <= 0) return;
  error_tail_.append(buffer.data(), static_cast<std::size_t>(size));
  if (error_tail_.size() > kErrorTailBytes)
    error_tail_.erase(0, error_tail_.size() - kErrorTailBytes);
}

std::string LineChannel::error_tail() {
  read_errors();
  return error_tail_;
}

LineChannel::Result LineChannel::exchange(std::string_view request, double seconds,
                                          std::size_t longest_reply) {
  using End = Result::End;
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  error_tail_.clear();
  skipped_ = 0;
  const std::string message = std::string(request) + '\n';
  std::string_view unsent = message;
  for (std::size_t searched = 0;;) {
    if (!unsent.empty()) {
      const ssize_t written = write(to_subject_, unsent.data(), unsent.size());
      if (written > 0) unsent.remove_prefix(static_cast<std::size_t>(written));
      // If it has stopped reading, its output or its end will tell the rest.
      if (written < 0 && errno != EAGAIN && errno != EINTR) unsent = {};
    }
    if (const std::size_t line_end = pending_.find('\n', searched); line_end != std::string::npos) {
      std::string line = pending_.substr(0, line_end);
      pending_.erase(0, line_end + 1);
      skip_banners();
      return {unsent.size() > 1 || !pending_.empty() ? End::kUnasked : End::kReply,
              std::move(line)};
    }
    searched = pending_.size();
    if (pending_.size() > longest_reply || skipped_ > kMostBannerBytes) return {End::kFlood, ""};
    if (interrupted()) throw Interrupted();

    const bool late = std::chrono::duration<double>(Clock::now() - start).count() > seconds;
    if (late) return {End::kTimeout, pending_.substr(0, 200)};
    std::array<pollfd, 3> watched = {{{from_subject_, POLLIN, 0},
                                      {errors_, POLLIN, 0},
                                      {unsent.empty() ? -1 : to_subject_, POLLOUT, 0}}};
    if (poll(watched.data(), watched.size(), kInterruptCheckMilliseconds) <= 0) continue;
    if (watched[1].revents != 0) read_errors();
    if (watched[0].revents != 0 && !read_output()) return {End::kClosed, ""};
  }
}

}  // namespace nucert::harness
