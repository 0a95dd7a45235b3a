#include "certify/runner/process_subject.h"

#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "certify/formats/input_error.h"
#include "certify/formats/protocol.h"
#include "certify/formats/protocol_json.h"
#include "certify/runner/interrupt.h"
#include "harness/model/text.h"

namespace nucert::harness {
namespace {

using namespace std::chrono_literals;
using End = LineChannel::Result::End;

constexpr std::size_t kReplySlackBytes = std::size_t{16} << 20;
constexpr double kHurriedSeconds = 1;
// A request gets the timeout, and this many times what the subject's pace says that it will take.
constexpr double kPaceAllowance = 4;
constexpr double kTimeoutsForSurvey = 10;
// The longest that a signal is waited for, after a host has closed its pipe.
constexpr int kSignalGraceMilliseconds = 1000;
// A leak check at exit takes a few seconds.
constexpr std::chrono::seconds kLongestExit{8};

// The line of a report from ASan, LSan, TSan, MSan or UBSan that says what it found.
std::optional<std::string> sanitizer_line(const std::string& errors) {
  for (const char* mark : {"Sanitizer: ", ": runtime error: "}) {
    const std::size_t at = errors.rfind(mark);
    if (at == std::string::npos) continue;
    const std::size_t start = errors.rfind('\n', at) + 1;
    return errors.substr(start, std::min<std::size_t>(errors.find('\n', at) - start, 300));
  }
  return std::nullopt;
}

Reply::Kind failure_at(End end) {
  return end == End::kClosed    ? Reply::Kind::kCrash
         : end == End::kUnasked ? Reply::Kind::kMalformed
                                : Reply::Kind::kHang;
}

std::size_t longest_reply(const Case& request) {
  std::size_t numbers = 0;
  for (const Case& member : request.members())
    numbers += member.longest_row() + 2 * member.tokens_due();
  return kReplySlackBytes + 32 * numbers;
}

}  // namespace

ProcessSubject::ProcessSubject(Launch launch) : launch_(std::move(launch)) {
  std::signal(SIGPIPE, SIG_IGN);
  description_ = start();
}

// End of input asks it to exit, so that it can flush whatever it writes at the end.
std::optional<std::string> ProcessSubject::finish() {
  std::optional<int> status;
  if (child_ && channel_) {
    child_->input.reset();
    // Its standard error is read meanwhile, so that a long report cannot block it.
    const auto deadline = std::chrono::steady_clock::now() + kLongestExit;
    while (!status && !interrupted() && std::chrono::steady_clock::now() < deadline) {
      status = child_->wait_for(20ms);
      if (auto line = sanitizer_line(channel_->error_tail())) sanitizer_report_ = std::move(line);
    }
    stop();
  }
  if (sanitizer_report_)
    return "a sanitizer reported an error in the subject: " + *sanitizer_report_;
  // Many a script ends with exit code 1 when its input does, through an error in its own loop.
  if (!status || (WIFEXITED(*status) && WEXITSTATUS(*status) <= 1)) return std::nullopt;
  return "after its last answer, the subject ended with " + status_text(*status);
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
    Description description = read_description(surveyed(result.line));
    if (description.name.empty()) description.name = launch_.name;
    return description;
  } catch (const InputError& error) {
    const std::string errors = channel_->error_tail();
    throw InputError("the subject did not describe itself: " + std::string(error.what()) +
                     (errors.empty() ? "" : "\nIts standard error ends:\n" + errors));
  }
}

// A survey makes some tens of calls. One that crashes or hangs is charged to the next case, and is
// not asked for again.
std::string ProcessSubject::surveyed(const std::string& description) {
  if (survey_failed_ || !optional_flag(parse_json(description), "provisional").value_or(false))
    return description;
  const double seconds =
      std::clamp(launch_.startup_timeout, launch_.timeout, kTimeoutsForSurvey * launch_.timeout);
  const LineChannel::Result result =
      channel_->exchange(kDescribeRequest, seconds, kReplySlackBytes);
  if (result.end == End::kReply) return result.line;
  survey_failed_ = true;
  unreported_ = Reply::failure(failure_at(result.end),
                               why_no_reply(result, seconds) + ", on an easy row before this case");
  unreported_->error_output = channel_->error_tail();
  unreported_->out_of_step = true;
  return description;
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
      // A signal that ends the host reaches nucert at about the same time, and is no crash.
      if (!child_ && !interrupted()) poll(nullptr, 0, kSignalGraceMilliseconds);
      if (interrupted()) throw Interrupted();
      return status ? "it ended with " + status_text(*status) : "it closed its output";
  }
}

Reply ProcessSubject::answer(const Case& request) {
  if (!channel_) start_again();
  if (unreported_) {
    stop();
    return *std::exchange(unreported_, std::nullopt);
  }
  // A host that is given up on cannot be started again.
  const double seconds =
      (hurried_ && !launch_.descriptors ? std::min(launch_.timeout, kHurriedSeconds)
                                        : launch_.timeout) +
      kPaceAllowance * pace_.expected_seconds(request);
  const std::string line = write_request(
      request, description_.binary_rows ? RowEncoding::kBinary : RowEncoding::kNumbers);
  const auto start = std::chrono::steady_clock::now();
  const LineChannel::Result result = channel_->exchange(line, seconds, longest_reply(request));
  if (result.end == End::kReply)
    pace_.note(request,
               std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  Reply reply = result.end == End::kReply
                    ? read_reply(result.line, request)
                    : Reply::failure(failure_at(result.end), why_no_reply(result, seconds));
  reply.error_output = channel_->error_tail();
  reply.out_of_step = result.end != End::kReply;
  if (!reply.out_of_step && !sanitizer_report_)
    sanitizer_report_ = sanitizer_line(reply.error_output);
  if (reply.out_of_step) stop();
  return reply;
}

std::string ProcessSubject::converse(std::string_view request) {
  if (!channel_) start_again();
  if (unreported_) throw SubjectLost("the subject was lost: " + unreported_->why);
  const LineChannel::Result result =
      channel_->exchange(request, launch_.startup_timeout, kReplySlackBytes);
  if (result.end == End::kReply) return result.line;
  throw SubjectLost("the subject was lost between cases: " +
                    why_no_reply(result, launch_.startup_timeout));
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
