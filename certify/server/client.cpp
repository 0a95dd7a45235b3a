#include "certify/server/client.h"

#include <algorithm>
#include <thread>

#include <boost/algorithm/string/replace.hpp>

#include "certify/formats/input_error.h"
#include "certify/reports/safe_text.h"
#include "certify/runner/interrupt.h"

namespace nucert::harness {
namespace {

using namespace std::chrono_literals;
using End = HttpReply::End;

// Each pause is twice the last, so these many add up to a minute, the usual window of a rate limit.
constexpr auto kFirstPause = 250ms;
constexpr int kMostPauses = 8;
constexpr int kMostPausesToConnect = 2;
constexpr auto kLongestPause = 120s;
// An error is the request's own only if it comes this often, and another request is answered each
// time. If a tenth of all requests fail at random, that happens to fewer than one in a million.
constexpr int kErrorsInARow = 6;
constexpr std::size_t kLongestQuote = 300;

bool is_busy(const HttpReply& reply) {
  return reply.end == End::kReply && (reply.status == 429 || reply.status == 503);
}

// A gateway answers 502 or 504 when the server behind it gave no reply.
bool got_no_reply(const HttpReply& reply) {
  return reply.end == End::kBroken || reply.status == 502 || reply.status == 504;
}

void pause(std::chrono::milliseconds time) {
  for (; time > 0ms; time -= 50ms) {
    if (interrupted()) throw Interrupted();
    std::this_thread::sleep_for(std::min(time, 50ms));
  }
}

std::string cut_short(const std::string& text) {
  return text.size() > kLongestQuote ? text.substr(0, kLongestQuote) + "..." : text;
}

}  // namespace

Client::Client(ClientOptions options)
    : options_(std::move(options)), http_(options_.url, options_.key, options_.timeout) {}

std::uint64_t Client::allow(std::uint64_t more) {
  limit_ = std::min(sent_ + more, options_.max_requests.value_or(UINT64_MAX));
  return limit_ - sent_;
}

std::string Client::name(std::string text) const {
  boost::replace_all(text, options_.key, "[key]");
  return cut_short(text);
}

// A server may echo the key in any encoding, or only a part of it, so no search could find it.
std::string Client::quote(const std::string& text) const {
  if (!options_.key.empty()) return "[left out, since it could hold the key]";
  return '"' + cut_short(text) + '"';
}

std::string Client::complaint(const HttpReply& reply) const {
  if (reply.end != End::kReply) return reply.why;
  return "HTTP " + std::to_string(reply.status) + ", " + quote(read_complaint(reply.body));
}

void Client::lose(std::string why) {
  lost_ = std::move(why);
  throw SubjectLost(lost_);
}

void Client::lose_request(const HttpRequest& request, const HttpReply& reply) {
  lost_ = "a request got no proper answer (" + complaint(reply) +
          "). It may have stopped the server, so it was not sent again. The request was " +
          request.path + " " + request.body;
  boost::replace_all(lost_, options_.key, "[key]");
  throw RequestLost(lost_);
}

std::vector<HttpReply> Client::send(std::span<const HttpRequest> requests) {
  if (!lost_.empty()) throw SubjectLost(lost_);
  if (sent_ + requests.size() > limit_) {
    const bool by_user = limit_ == options_.max_requests;
    lose("the run needs more than the " + std::to_string(limit_) + " requests that " +
         (by_user ? "--max-requests allows" : "it stated"));
  }
  // They are counted first, in case the wait is interrupted.
  sent_ += requests.size();
  std::vector<HttpReply> replies = http_.send(requests, options_.in_flight);
  for (const HttpReply& reply : replies) sent_ -= reply.end == End::kHeldBack ? 1 : 0;
  for (std::size_t index = 0; index < replies.size(); ++index) {
    const HttpReply& reply = replies[index];
    if (got_no_reply(reply)) lose_request(requests[index], reply);
    if (reply.status == 401 || reply.status == 403) {
      lose("the server denied access (" + complaint(reply) + "); " +
           (options_.key.empty() ? "name a key's variable with --api-key-env" : "check the key"));
    }
    if (reply.status / 100 == 3)
      lose("the server answered with a redirect, which is never followed; give its own address");
  }
  return replies;
}

// Sends the request again for as long as the server has plainly not worked on it.
HttpReply Client::wait_out(const HttpRequest& request, HttpReply reply) {
  for (int pauses = 0; is_busy(reply) || reply.end == End::kUnreachable; ++pauses) {
    if (!is_busy(reply) && pauses >= kMostPausesToConnect)
      lose("the server cannot be reached: " + complaint(reply));
    if (pauses == kMostPauses || reply.retry_after > kLongestPause)
      lose("the server stayed busy: " + complaint(reply));
    pause(std::max<std::chrono::milliseconds>(kFirstPause * (1 << pauses), reply.retry_after));
    reply = send({&request, 1}).front();
  }
  return reply;
}

bool Client::answers_another() {
  const HttpReply reply = send({&*answered_, 1}).front();
  // A server that is starting up again is busy too, but only a rate limit answers 429.
  return (reply.status == 429 ? wait_out(*answered_, reply) : reply).status == 200;
}

Outcome Client::settle(const HttpRequest& request, HttpReply reply, Errors errors) {
  for (int failures = 1;; ++failures) {
    reply = wait_out(request, std::move(reply));
    if (reply.status / 100 == 4) return {.kind = Outcome::Kind::kRefused, .why = complaint(reply)};
    if (reply.status / 100 == 2) {
      if (std::optional<Completed> completed = read_completed(reply.body, reply.cancelled)) {
        if (!answered_) answered_ = request;
        drafted_ += completed->drafted;
        accepted_ += completed->accepted;
        return {.reply = std::move(*completed)};
      }
      if (failures == kErrorsInARow)
        lose("the server's reply is malformed, or is no completion: " + complaint(reply));
    } else {
      if (errors == Errors::kExpected) break;
      if (answered_ && !answers_another()) lose_request(request, reply);
      if (failures == kErrorsInARow) break;
    }
    pause(kFirstPause / 10 * failures);
    reply = send({&request, 1}).front();
  }
  return {.kind = Outcome::Kind::kFailed, .why = complaint(reply)};
}

std::vector<Outcome> Client::complete(std::span<const Completion> requests, Errors errors) {
  std::vector<HttpRequest> written;
  for (const Completion& request : requests) {
    if (context_needed(request) > context) {
      const std::string why = "a request for " + std::to_string(context_needed(request)) +
                              " tokens of context, which was not sent, since the server is known "
                              "to take only " +
                              std::to_string(context);
      return std::vector(requests.size(), Outcome{.kind = Outcome::Kind::kRefused, .why = why});
    }
    written.push_back({dialect.path(), write_completion(request, dialect), request.cancel_after});
  }
  std::vector<Outcome> outcomes;
  while (outcomes.size() < written.size()) {
    for (HttpReply& reply : send(std::span(written).subspan(outcomes.size()))) {
      if (reply.end == End::kHeldBack) break;
      outcomes.push_back(settle(written[outcomes.size()], std::move(reply), errors));
    }
  }
  return outcomes;
}

// The key goes through a pipe, since a command's words can be seen by any user of the machine.
std::string Client::curl_function() const {
  const bool has_key = !options_.key_variable.empty();
  std::vector<std::string> words = {
      "curl",      "--silent", "--show-error", "--globoff",
      "--noproxy", "*",        "--header",     "Content-Type: application/json"};
  if (has_key) words.insert(words.end(), {"--header", "@-"});
  words.insert(words.end(), {http_.base_url() + dialect.path(), "--data-raw"});
  const std::string key = "printf 'Authorization: Bearer %s' \"$(" +
                          posix_words({"printenv", options_.key_variable}) + ")\" | ";
  return "send() {\n  printf '%s %s\\n' \"$1\" \"$(" + (has_key ? key : "") + posix_words(words) +
         " \"$2\")\"\n}\n";
}

std::string Client::curl_call(const std::string& label, const Completion& request) const {
  return posix_words(
      {"send", label,
       boost::replace_all_copy(write_completion(request, dialect), options_.key, "[key]")});
}

std::vector<ListedModel> Client::models() {
  const HttpRequest request{.path = "/models"};
  for (int failures = 1;; ++failures) {
    const HttpReply reply = wait_out(request, send({&request, 1}).front());
    std::optional<std::vector<ListedModel>> listed = read_models(reply.body);
    if (listed) return std::move(*listed);
    if (reply.status / 100 == 4 || failures == kErrorsInARow) return {};
    pause(kFirstPause / 10 * failures);
  }
}

}  // namespace nucert::harness
