// Sends completions as a good client does: within a budget, a few at a time, and with pauses when
// the server is busy. Trouble with the network is never an answer: it throws SubjectLost, and from
// then on nothing is sent.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "certify/server/api.h"
#include "certify/server/http.h"
#include "harness/model/subject.h"

namespace nucert::harness {

struct ClientOptions {
  std::string url;
  std::string key;
  std::string key_variable;
  std::size_t in_flight;
  double timeout;
  std::optional<std::uint64_t> max_requests;
};

struct Outcome {
  enum class Kind {
    kDone,
    kRefused,  // The server does not take such a request.
    kFailed,   // It answers this request with an error every time, and answers others.
  };

  bool done() const { return kind == Kind::kDone; }
  const Choice& first() const { return reply.choices.front(); }

  Kind kind = Kind::kDone;
  Completed reply;
  std::string why;  // Fit for a report.
};

// The request in hand got no reply, and may be what stopped the server.
class RequestLost : public SubjectLost {
 public:
  using SubjectLost::SubjectLost;
};

class Client {
 public:
  enum class Errors { kRetried, kExpected };

  explicit Client(ClientOptions options);

  // Empty if the server has no such list.
  std::vector<ListedModel> models();
  // If one of the requests does not fit the context, all are refused.
  std::vector<Outcome> complete(std::span<const Completion> requests,
                                Errors errors = Errors::kRetried);
  Outcome complete(const Completion& request) { return complete({&request, 1}).front(); }

  // Lets this many more requests be sent, as far as the user's limit does. Returns how many may be.
  std::uint64_t allow(std::uint64_t more);
  // For a report: a name from the list of models, and any other text that the server chose.
  std::string name(std::string text) const;
  std::string quote(const std::string& text) const;

  // For a shell script: a function, and a call of it that prints the label and the reply.
  std::string curl_function() const;
  std::string curl_call(const std::string& label, const Completion& request) const;

  std::size_t in_flight() const { return options_.in_flight; }
  std::uint64_t sent() const { return sent_; }
  std::uint64_t drafted() const { return drafted_; }
  std::uint64_t accepted() const { return accepted_; }
  // Why nothing more can be sent, or empty.
  const std::string& lost() const { return lost_; }

  Dialect dialect;
  // The tokens that the server has said or shown that it takes. No longer request is ever sent.
  std::size_t context = 16;

 private:
  std::vector<HttpReply> send(std::span<const HttpRequest> requests);
  HttpReply wait_out(const HttpRequest& request, HttpReply reply);
  Outcome settle(const HttpRequest& request, HttpReply reply, Errors errors);
  bool answers_another();
  std::string complaint(const HttpReply& reply) const;
  [[noreturn]] void lose(std::string why);
  [[noreturn]] void lose_request(const HttpRequest& request, const HttpReply& reply);

  ClientOptions options_;
  Http http_;
  std::uint64_t sent_ = 0;
  std::uint64_t limit_ = 0;
  std::uint64_t drafted_ = 0;
  std::uint64_t accepted_ = 0;
  std::optional<HttpRequest> answered_;  // The first completion that came back.
  std::string lost_;
};

}  // namespace nucert::harness
