#include "certify/formats/serve.h"

#include <unistd.h>

#include <iostream>
#include <system_error>

#include "certify/formats/input_error.h"
#include "certify/formats/protocol.h"

namespace nucert::harness {
namespace {

std::string reply_to(std::string_view line, Subject& subject) {
  try {
    const std::optional<Case> request = read_request(line);
    if (!request) return write_description(subject.description());
    return write_reply(subject.answer(*request), *request);
  } catch (const InputError& error) {
    return write_reply(Reply::failure(Reply::Kind::kError, error.what()), {});
  }
}

}  // namespace

std::FILE* take_standard_output() {
  std::FILE* const output = fdopen(dup(STDOUT_FILENO), "we");
  if (output == nullptr || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
    throw std::system_error(errno, std::generic_category(), "dup");
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  return output;
}

void serve(Subject& subject, std::FILE* output) {
  std::ios::sync_with_stdio(false);
  for (std::string line; std::getline(std::cin, line);) {
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
    if (std::fprintf(output, "%s\n", reply_to(line, subject).c_str()) < 0 ||
        std::fflush(output) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot write the reply");
    }
  }
}

}  // namespace nucert::harness
