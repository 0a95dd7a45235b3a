// One request and its reply over a pair of descriptors, within a deadline and bounded memory.
#pragma once

#include <string>
#include <string_view>

namespace nucert::harness {

class LineChannel {
 public:
  struct Result {
    enum class End { kReply, kClosed, kTimeout, kFlood, kUnasked };
    End end;
    std::string line;
  };

  // The descriptors stay the caller's. `errors` may be -1.
  LineChannel(int to_subject, int from_subject, int errors);

  // Throws Interrupted.
  Result exchange(std::string_view request, double seconds, std::size_t longest_reply);

  // The end of what the subject wrote to standard error since the last request was sent.
  std::string error_tail();

 private:
  void skip_banners();
  bool read_output();
  void read_errors();

  int to_subject_;
  int from_subject_;
  int errors_;
  std::string pending_;
  bool in_banner_ = false;
  std::size_t skipped_ = 0;
  std::string error_tail_;
};

}  // namespace nucert::harness
