#include "certify/server/http.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <map>
#include <memory>

#include "certify/runner/interrupt.h"
#include "certify/server/libcurl.h"
#include "harness/model/subject.h"

namespace nucert::harness {
namespace {

// The longest reply that is asked for has a few thousand short tokens, or a list of models.
constexpr std::size_t kMostReplyBytes = std::size_t{4} << 20;
constexpr int kInterruptPollMilliseconds = 100;

const Libcurl& curl() { return Libcurl::get(); }

// It outlasts its transfers, since it holds what is slow to get: addresses and certificates.
CURLM* shared_multi() {
  static CURLM* const multi = curl().multi_init();
  return multi;
}

bool is_visible_ascii(const std::string& text) {
  return std::all_of(text.begin(), text.end(), [](char c) { return c > ' ' && c <= '~'; });
}

// Those that have begun.
std::size_t events_in(const std::string& body) {
  std::size_t count = body.starts_with("data:") ? 1 : 0;
  for (std::size_t at = 0; (at = body.find("\ndata:", at)) != std::string::npos; ++at) ++count;
  return count;
}

// No message repeats the URL, since what is wrong with it may be a secret in it.
std::string checked_url(std::string url) {
  if (!url.starts_with("http://") && !url.starts_with("https://"))
    throw InputError("--url must start with http:// or https://, as in http://127.0.0.1:8080/v1");
  if (url.find_first_of("@?#") != std::string::npos) {
    throw InputError(
        "--url must have no user, password, query or fragment, since reports repeat it; "
        "a key goes in --api-key-env");
  }
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl().url(), curl().url_cleanup);
  if (!is_visible_ascii(url) || url.substr(url.find("//") + 2, 1) == "/" ||
      curl().url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK)
    throw InputError("--url is not a valid URL");
  while (url.ends_with('/')) url.pop_back();
  return url;
}

}  // namespace

class Http::Transfer {
 public:
  Transfer(const Http& http, CURLM* multi, const HttpRequest& request, HttpReply& reply)
      : multi_(multi), reply_(reply), most_events_(request.most_events) {
    if (handle_ == nullptr) throw std::bad_alloc();
    for (const std::string& header : http.headers_)
      headers_ = curl().slist_append(headers_, header.c_str());
    set(CURLOPT_URL, (http.base_url_ + request.path).c_str());
    set(CURLOPT_HTTPHEADER, headers_);
    if (!request.body.empty()) set(CURLOPT_POSTFIELDS, request.body.c_str());
    set(CURLOPT_PROXY, "");
    // When a connection that it has used before is cut, libcurl sends the request again unasked.
    set(CURLOPT_FORBID_REUSE, 1L);
    set(CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
    set(CURLOPT_TIMEOUT_MS, std::max(std::lround(1000 * http.timeout_seconds_), 1L));
    choose_authorities();
    set(CURLOPT_ERRORBUFFER, error_.data());
    set(CURLOPT_WRITEFUNCTION, &Transfer::receive);
    set(CURLOPT_WRITEDATA, this);
    curl().multi_add_handle(multi_, handle_);
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  // The constructor has loaded the library, so curl() cannot throw here.
  ~Transfer() {  // NOLINT(bugprone-exception-escape)
    curl().multi_remove_handle(multi_, handle_);
    curl().easy_cleanup(handle_);
    curl().slist_free_all(headers_);
  }

  CURL* handle() const { return handle_; }

  const HttpReply& finish(CURLcode result) {
    if (reply_.cancelled) result = CURLE_OK;
    long bytes_sent = 0;
    curl_off_t retry_after = 0;
    curl().easy_getinfo(handle_, CURLINFO_REQUEST_SIZE, &bytes_sent);
    curl().easy_getinfo(handle_, CURLINFO_RESPONSE_CODE, &reply_.status);
    curl().easy_getinfo(handle_, CURLINFO_RETRY_AFTER, &retry_after);
    reply_.retry_after = std::chrono::seconds(retry_after);
    reply_.end = result == CURLE_OK ? HttpReply::End::kReply
                 : bytes_sent == 0  ? HttpReply::End::kUnreachable
                                    : HttpReply::End::kBroken;
    if (result == CURLE_WRITE_ERROR) {
      reply_.why = "the reply is larger than " + std::to_string(kMostReplyBytes >> 20) + " MiB";
    } else if (result != CURLE_OK) {
      reply_.why = error_.front() != 0 ? error_.data() : curl().easy_strerror(result);
      if (result == CURLE_OPERATION_TIMEDOUT) reply_.why += "; --timeout allows more";
    }
    return reply_;
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    if (curl().easy_setopt(handle_, option, value) != CURLE_OK)
      throw std::runtime_error("libcurl refused its option " + std::to_string(option));
  }

  // Reading them takes longer than a request. libcurl does it only once if they are in one file.
  void choose_authorities() {
    const char* bundle = std::getenv("CURL_CA_BUNDLE");
#if LIBCURL_VERSION_NUM >= 0x075400
    if (bundle == nullptr) curl().easy_getinfo(handle_, CURLINFO_CAINFO, &bundle);
#endif
    if (bundle == nullptr) return;
    set(CURLOPT_CAINFO, bundle);
    curl().easy_setopt(handle_, CURLOPT_CAPATH, nullptr);
  }

  static std::size_t receive(char* data, std::size_t /*one*/, std::size_t size, void* target) {
    const Transfer& transfer = *static_cast<Transfer*>(target);
    std::string& body = transfer.reply_.body;
    if (body.size() + size > kMostReplyBytes) return 0;
    body.append(data, size);
    // Taking fewer bytes than were given makes libcurl close the connection.
    transfer.reply_.cancelled =
        transfer.most_events_ > 0 && events_in(body) > transfer.most_events_;
    return transfer.reply_.cancelled ? 0 : size;
  }

  CURLM* multi_;
  HttpReply& reply_;
  std::size_t most_events_;
  CURL* handle_ = curl().easy_init();
  curl_slist* headers_ = nullptr;
  std::array<char, CURL_ERROR_SIZE> error_{};
};

Http::Http(const std::string& base_url, const std::string& key, double timeout_seconds)
    : base_url_(checked_url(base_url)),
      headers_{"Content-Type: application/json", "User-Agent: nucert", "Connection: close",
               "Expect:"},
      timeout_seconds_(timeout_seconds) {
  if (!is_visible_ascii(key))
    throw InputError("the key in --api-key-env holds a space, a line break or a non-ASCII byte");
  if (!key.empty()) headers_.push_back("Authorization: Bearer " + key);
}

std::vector<HttpReply> Http::send(std::span<const HttpRequest> requests,
                                  std::size_t in_flight) const {
  std::vector<HttpReply> replies(requests.size());
  CURLM* const multi = shared_multi();
  std::map<CURL*, std::unique_ptr<Transfer>> open;
  for (std::size_t next = 0; next < requests.size() || !open.empty();) {
    if (interrupted()) throw Interrupted();
    for (; next < requests.size() && open.size() < in_flight; ++next) {
      auto transfer = std::make_unique<Transfer>(*this, multi, requests[next], replies[next]);
      CURL* const handle = transfer->handle();
      open.emplace(handle, std::move(transfer));
    }
    const std::size_t were_open = open.size();
    int count = 0;
    if (curl().multi_perform(multi, &count) != CURLM_OK) throw std::runtime_error("libcurl failed");
    while (const CURLMsg* const done = curl().multi_info_read(multi, &count)) {
      const auto transfer = open.find(done->easy_handle);
      if (transfer->second->finish(done->data.result).is_trouble()) next = requests.size();
      open.erase(transfer);
    }
    if (open.size() == were_open)
      curl().multi_poll(multi, nullptr, 0, kInterruptPollMilliseconds, nullptr);
  }
  return replies;
}

}  // namespace nucert::harness
