// HTTP and HTTPS to one base URL, by libcurl. No redirect is followed, no proxy is used, and no
// request is ever sent twice.
#pragma once

#include <chrono>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace nucert::harness {

struct HttpRequest {
  std::string path;             // Below the base URL.
  std::string body;             // JSON for a POST. Without one it is a GET.
  std::size_t most_events = 0;  // A stream is closed after so many, unless this is 0.
};

struct HttpReply {
  enum class End {
    kHeldBack,     // It was not tried, since an earlier request went wrong.
    kUnreachable,  // There was no connection, so the server never saw it.
    kBroken,       // It was sent, but no whole reply came.
    kReply,
  };

  // Whether the server should be left alone until this has been looked into.
  bool is_trouble() const { return end != End::kReply || status == 429 || status >= 500; }

  End end = End::kHeldBack;
  long status = 0;
  std::string body;
  bool cancelled = false;  // The body is only the start of a stream.
  std::string why;         // For kUnreachable and kBroken.
  std::chrono::seconds retry_after{0};
};

class Http {
 public:
  // Throws InputError for a URL or a key that cannot be used. The key may be empty.
  Http(const std::string& base_url, const std::string& key, double timeout_seconds);

  // Keeps up to `in_flight` requests open, and starts no more after trouble. Throws Interrupted.
  std::vector<HttpReply> send(std::span<const HttpRequest> requests, std::size_t in_flight) const;

  const std::string& base_url() const { return base_url_; }

 private:
  class Transfer;

  std::string base_url_;
  std::vector<std::string> headers_;
  double timeout_seconds_;
};

}  // namespace nucert::harness
