// A server as a Subject. Each case becomes requests that force its row, and their texts become its
// tokens. A case with a negative seed is sent with none. A batch or a scenario is requests that run
// at once.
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
  // How many requests got the same reply as a stream.
  std::size_t streams_compared() const { return streams_compared_; }
  // Shell commands that send the trial with curl.
  std::string script_for(const Trial& trial);

 private:
  struct Exchanges;

  std::vector<Completion> divide(const Case& request, const Completion& model) const;
  std::optional<Exchanges> prepare(const Case& request, std::optional<Link> left_out);
  // In the order in which they start. Empty if the server cannot be asked this.
  std::vector<Exchanges> prepare_members(const Case& request, std::optional<Link> left_out);
  void send(std::vector<Exchanges>& members);
  bool has_streamed_twin(const Completion& request) const;
  void compare_streams(std::vector<Exchanges>& members);
  std::optional<Reply> failure_in(const Exchanges& exchanges);
  Reply stray_text(const Choice& choice) const;
  Reply read(const Case& request, const Exchanges& exchanges);
  Reply read(const ScenarioRequest& request, const Exchanges& exchanges);

  Client& client_;
  Forcing& forcing_;
  const Offer& offer_;
  Description description_;
  std::string first_refusal_;
  double seconds_ = 0;
  std::size_t tokens_ = 0;
  std::size_t streams_compared_ = 0;
};

}  // namespace nucert::harness
