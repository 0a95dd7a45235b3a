#include "certify/runner/serve.h"

#include <iostream>

#include "certify/formats/input_error.h"
#include "certify/formats/protocol.h"
#include "certify/runner/descriptor.h"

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

void serve(Subject& subject, int output) {
  std::ios::sync_with_stdio(false);
  for (std::string line; std::getline(std::cin, line);) {
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    if (line.find_first_not_of(" \t\r") != std::string::npos) write_all(output, reply_to(line, subject) + '\n');
  }
}

}  // namespace nucert::harness
