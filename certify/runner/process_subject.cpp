#include "certify/runner/process_subject.h"

#include <algorithm>
#include <csignal>

#include "certify/formats/input_error.h"
#include "certify/formats/protocol.h"
#include "certify/runner/interrupt.h"
#include "harness/model/text.h"

namespace nucert::harness {
namespace {

using namespace std::chrono_literals;
using End = LineChannel::Result::End;

constexpr std::size_t kReplySlackBytes = std::size_t{16} << 20;
constexpr double kHurriedSeconds = 1;

std::size_t longest_reply(const Case& request) {
  std::size_t numbers = 0;
  for (const Case& member : request.members())
    numbers += member.op == Op::kNucleus ? member.rows.front().size() : member.tokens_due();
  return kReplySlackBytes + 32 * numbers;
}

}  // namespace

ProcessSubject::ProcessSubject(Launch launch) : launch_(std::move(launch)) {
  std::signal(SIGPIPE, SIG_IGN);
  description_ = start();
}

// End of input asks it to exit, so that it can flush whatever it writes at the end.
void ProcessSubject::finish() {
  if (!child_) return;
  child_->input.reset();
  if (!interrupted()) child_->wait_for(2s);
  stop();
}

Description ProcessSubject::start() {
  if (launch_.descriptors) {
    channel_.emplace(launch_.descriptors->second, launch_.descriptors->first, -1);
  } else {
    child_ = std::make_unique<ChildProcess>(launch_.arguments);
    channel_.emplace(child_->input.number(), child_->output.number(), child_->errors.number());
  }
  const LineChannel::Result result =
      channel_->exchange(kDescribeRequest, launch_.startup_timeout, kReplySlackBytes);
  try {
    if (result.end != End::kReply)
      throw InputError(
          why_no_reply(result, launch_.startup_timeout) +
          (result.end == End::kTimeout ? "; does it flush its output after each line?" : ""));
    Description description = read_description(result.line);
    if (description.name.empty()) description.name = launch_.name;
    return description;
  } catch (const InputError& error) {
    const std::string errors = channel_->error_tail();
    throw InputError("the subject did not describe itself: " + std::string(error.what()) +
                     (errors.empty() ? "" : "\nIts standard error ends:\n" + errors));
  }
}

void ProcessSubject::start_again() {
  if (launch_.descriptors) throw SubjectLost("the host program is gone");
  try {
    Description again = start();
    again.name = description_.name;
    if (again != description_) throw InputError("it described itself differently");
  } catch (const InputError& error) {
    stop();
    throw SubjectLost(std::string("the subject could not be started again: ") + error.what());
  }
}

std::string ProcessSubject::why_no_reply(const LineChannel::Result& result, double seconds) {
  switch (result.end) {
    case End::kTimeout:
      return "it was silent for " + rounded_text(seconds) + " s" +
             (result.line.empty() ? "" : " after a line with no end: " + result.line);
    case End::kFlood:
      return "it flooded its standard output";
    case End::kUnasked:
      return "it wrote a line that nothing had asked for, around " + result.line.substr(0, 120);
    default:
      const std::optional<int> status = child_ ? child_->wait_for(1s) : std::nullopt;
      return status ? "it ended with " + status_text(*status) : "it closed its output";
  }
}

Reply ProcessSubject::answer(const Case& request) {
  if (!channel_) start_again();
  // A host that is given up on cannot be started again.
  const double seconds = hurried_ && !launch_.descriptors
                             ? std::min(launch_.timeout, kHurriedSeconds)
                             : launch_.timeout;
  const LineChannel::Result result =
      channel_->exchange(write_request(request), seconds, longest_reply(request));
  const Reply::Kind kind = result.end == End::kClosed    ? Reply::Kind::kCrash
                           : result.end == End::kUnasked ? Reply::Kind::kMalformed
                                                         : Reply::Kind::kHang;
  Reply reply = result.end == End::kReply ? read_reply(result.line, request)
                                          : Reply::failure(kind, why_no_reply(result, seconds));
  reply.error_output = channel_->error_tail();
  reply.out_of_step = result.end != End::kReply;
  if (reply.out_of_step) stop();
  return reply;
}

void ProcessSubject::stop() {
  channel_.reset();
  child_.reset();
}

bool ProcessSubject::restart() {
  if (launch_.descriptors) return false;
  stop();
  return true;
}

}  // namespace nucert::harness
