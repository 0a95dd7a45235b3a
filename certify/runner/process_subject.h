// A subject in another process, which speaks the line protocol.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "certify/runner/child_process.h"
#include "certify/runner/line_channel.h"
#include "certify/runner/pace.h"
#include "harness/model/subject.h"

namespace nucert::harness {

struct Launch {
  std::string name;                                // Used if the subject gives none.
  std::vector<std::string> arguments;              // The program to start; or else:
  std::optional<std::pair<int, int>> descriptors;  // Inherited ones, to read and to write.
  double timeout;
  double startup_timeout;
};

class ProcessSubject : public Subject {
 public:
  // Throws InputError if it does not start or describe itself.
  explicit ProcessSubject(Launch launch);

  const Description& description() const override { return description_; }
  Reply answer(const Case& request) override;
  // The process is ended now, and started when it is next needed.
  bool restart() override;
  std::optional<std::string> finish() override;
  double expected_seconds(const Case& request) const override {
    return pace_.expected_seconds(request);
  }
  void hurry(bool hurried) override { hurried_ = hurried; }

  // For a request that is no case. Throws SubjectLost if there is no reply.
  std::string converse(std::string_view request);

  // Whether it has crashed or hung already, which the next case will be told.
  bool has_failed() const { return unreported_.has_value(); }

 private:
  Description start();
  std::string surveyed(const std::string& description);
  void start_again();
  std::string why_no_reply(const LineChannel::Result& result, double seconds);
  void stop();

  Launch launch_;
  std::unique_ptr<ChildProcess> child_;
  std::optional<LineChannel> channel_;
  bool survey_failed_ = false;
  std::optional<Reply> unreported_;  // How it failed.
  Description description_;
  Pace pace_;
  std::optional<std::string> sanitizer_report_;
  bool hurried_ = false;
};

}  // namespace nucert::harness
