#include "certify/formats/serve.h"

#include <unistd.h>

#include <array>
#include <iostream>
#include <system_error>

#include "certify/formats/file_bytes.h"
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

// As std::getline, but a piece at a time, so that a line with no end is refused.
bool read_line(std::string& line) {
  line.clear();
  std::array<char, 65536> buffer;
  do {
    std::cin.clear();
    std::cin.getline(buffer.data(), buffer.size());
    const std::string_view piece(buffer.data(), std::cin.gcount() - (std::cin.good() ? 1 : 0));
    if (std::cin.bad()) throw InputError("cannot read standard input");
    if (piece.find('\0') != std::string_view::npos)
      throw InputError("standard input has a zero byte, so it is not JSON in UTF-8");
    if (line.size() + piece.size() > kMostTextBytes)
      throw InputError("a request is longer than the limit of 1 GiB");
    line += piece;
  } while (std::cin.fail() && !std::cin.eof());
  return !line.empty() || !std::cin.eof();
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
  for (std::string line; read_line(line);) {
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
    if (std::fprintf(output, "%s\n", reply_to(line, subject).c_str()) < 0 ||
        std::fflush(output) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot write the reply");
    }
  }
}

}  // namespace nucert::harness
