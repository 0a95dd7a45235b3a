#include "certify/formats/file_bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <clocale>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/stringbuffer.h>

#include "certify/formats/input_error.h"

namespace nucert::harness {
namespace {

[[noreturn]] void fail(const std::string& name) {
  throw InputError("cannot read " + name + ": " + std::strerror(errno));
}

FileBytes read_stream(int descriptor, const std::string& name) {
  const auto text = std::make_shared<std::string>();
  std::array<char, 65536> buffer{};
  for (ssize_t size = 0; (size = read(descriptor, buffer.data(), buffer.size())) != 0;) {
    if (size < 0) fail(name);
    text->append(buffer.data(), static_cast<std::size_t>(size));
    if (text->size() > kMostTextBytes)
      throw InputError(name + ": more than 1 GiB from a pipe; save it as a .npy file");
  }
  return {name, *text, text};
}

// RapidJSON reads the byte-order mark, and knows UTF-16 without one.
std::string to_utf8(const FileBytes& file) {
  const char* const start = file.bytes.data();
  if (start == nullptr) return {};  // The file is empty.
  rapidjson::MemoryStream bytes(start, file.bytes.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> input(bytes);
  if (input.GetType() == rapidjson::kUTF8)
    return std::string(file.bytes.substr(input.HasBOM() ? 3 : 0));
  rapidjson::StringBuffer text;
  using Transcoder = rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>;
  while (input.Peek() != 0 || input.Tell() < file.bytes.size()) {
    if (!Transcoder::Transcode(input, text)) throw InputError(file.name + ": the text is damaged");
  }
  return {text.GetString(), text.GetSize()};
}

}  // namespace

FileBytes open_file(const std::string& path) {
  if (path == "-") return read_stream(STDIN_FILENO, "standard input");
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail(path);
  const std::shared_ptr<void> closer(nullptr, [descriptor](void*) { close(descriptor); });
  struct stat status {};
  if (fstat(descriptor, &status) != 0) fail(path);
  if (!S_ISREG(status.st_mode) || status.st_size == 0) return read_stream(descriptor, path);
  const auto size = static_cast<std::size_t>(status.st_size);
  void* const memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (memory == MAP_FAILED) fail(path);
  return {path,
          {static_cast<const char*>(memory), size},
          std::shared_ptr<void>(memory, [size](void* mapped) { munmap(mapped, size); })};
}

std::string decode_text(const FileBytes& file) {
  if (file.bytes.size() > kMostTextBytes)
    throw InputError(file.name + ": text files are limited to 1 GiB; save the rows as .npy");
  std::string text = to_utf8(file);
  if (text.find('\0') != std::string::npos)
    throw InputError(file.name + ": this is neither text nor a binary format that nucert reads");

  std::size_t size = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\r' && at + 1 < text.size() && text[at + 1] == '\n') continue;
    text[size++] = text[at] == '\r' ? '\n' : text[at];
  }
  text.resize(size);
  // DOS tools end a file with Ctrl-Z.
  if (text.ends_with('\x1A')) text.pop_back();
  return text;
}

std::string place_in(std::string_view text, std::size_t offset, const std::string& name) {
  const std::string_view before = text.substr(0, offset);
  const std::size_t line_start = before.rfind('\n') + 1;  // 0 if there is none.
  return name + ":" + std::to_string(std::count(before.begin(), before.end(), '\n') + 1) + ":" +
         std::to_string(before.size() - line_start + 1) + ": ";
}

std::optional<double> parse_double(const std::string& text) {
  // A program that links the GoogleTest route may have set a locale with a decimal comma.
  static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  char* end = nullptr;
  errno = 0;
  const double value = strtod_l(text.c_str(), &end, plain);
  if (text.empty() || *end != '\0' || (errno == ERANGE && std::isinf(value))) return std::nullopt;
  return value;
}

}  // namespace nucert::harness
