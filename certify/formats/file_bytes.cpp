#include "certify/formats/file_bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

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

void append_utf8(std::string& text, char32_t code) {
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr std::array<unsigned, 4> kLead = {0, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(kLead.at(more) | code >> (6 * more));
  for (int rest = more - 1; rest >= 0; --rest)
    text += static_cast<char>(0x80 | (code >> (6 * rest) & 0x3F));
}

std::string from_utf16(std::string_view bytes, bool big_endian, const std::string& name) {
  if (bytes.size() % 2 != 0) throw InputError(name + ": the UTF-16 text is cut short");
  const auto unit = [&](std::size_t at) -> char32_t {
    return static_cast<unsigned char>(bytes[at + (big_endian ? 0 : 1)]) << 8 |
           static_cast<unsigned char>(bytes[at + (big_endian ? 1 : 0)]);
  };
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if ((code & 0xFC00) == 0xD800 && at + 2 < bytes.size())
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit(at += 2) & 0x3FF));
    append_utf8(text, code);
  }
  return text;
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
  const std::string_view bytes = file.bytes;
  if (bytes.size() > kMostTextBytes)
    throw InputError(file.name + ": text files are limited to 1 GiB; save the rows as .npy");
  // Without a mark, UTF-16 shows by the zero byte in its first (ASCII) character.
  const bool big_endian =
      bytes.starts_with("\xFE\xFF") || (bytes.size() > 1 && bytes[0] == 0 && bytes[1] != 0);
  const bool little_endian =
      bytes.starts_with("\xFF\xFE") || (bytes.size() > 1 && bytes[0] != 0 && bytes[1] == 0);
  std::string text =
      big_endian || little_endian ? from_utf16(bytes, big_endian, file.name) : std::string(bytes);
  if (text.find('\0') != std::string::npos)
    throw InputError(file.name + ": this is neither text nor a binary format that nucert reads");

  std::size_t size = 0;
  for (std::size_t at = text.starts_with("\xEF\xBB\xBF") ? 3 : 0; at < text.size(); ++at) {
    if (text[at] == '\r' && at + 1 < text.size() && text[at + 1] == '\n') continue;
    text[size++] = text[at] == '\r' ? '\n' : text[at];
  }
  text.resize(size);
  // DOS tools end a file with Ctrl-Z.
  if (text.ends_with('\x1A')) text.pop_back();
  return text;
}

}  // namespace nucert::harness
