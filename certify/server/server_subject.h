// A server as a Subject. Each case becomes requests that force its row, and their texts become its
// tokens. A case with a negative seed is sent with none, and a batch is requests that run at once.
#pragma once

#include <optional>
#include <string>

#include "certify/server/forcing.h"
#include "harness/model/subject.h"

namespace nucert::harness {

class ServerSubject : public Subject {
 public:
  // The references must outlive this.
  ServerSubject(Client& client, Forcing& forcing, const Offer& offer, Description description)
      : client_(client), forcing_(forcing), offer_(offer), description_(std::move(description)) {}

  const Description& description() const override { return description_; }
  Reply answer(const Case& request) override { return answer_without(std::nullopt, request); }
  bool restart() override { return false; }
  double expected_seconds(const Case& request) const override;

  // Leaves one link's setting out of the requests, so that the server's default applies.
  Reply answer_without(std::optional<Link> left_out, const Case& request);
  // The most requests that the case takes, if none has to be sent again.
  std::size_t requests_for(const Case& request) const;
  // What the server said to the first request that it refused, or empty.
  const std::string& first_refusal() const { return first_refusal_; }

 private:
  struct Exchanges;

  std::vector<Completion> divide(const Case& request, const Completion& model) const;
  std::optional<Exchanges> prepare(const Case& request, std::optional<Link> left_out);
  void send(std::vector<Exchanges>& members);
  Reply read(const Case& request, const Exchanges& exchanges);

  Client& client_;
  Forcing& forcing_;
  const Offer& offer_;
  Description description_;
  std::string first_refusal_;
  double seconds_ = 0;
  std::size_t tokens_ = 0;
};

}  // namespace nucert::harness
