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

#include <boost/endian/conversion.hpp>
#include <boost/locale/encoding_utf.hpp>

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
    if (text->size() + static_cast<std::size_t>(size) > kMostTextBytes)
      throw InputError(name + ": more than 1 GiB from a pipe; save it as a .npy file");
    text->append(buffer.data(), static_cast<std::size_t>(size));
  }
  return {name, *text, text};
}

template <class Unit>
std::string from_units(std::string_view bytes, bool big_endian) {
  std::basic_string<Unit> units((bytes.size() + sizeof(Unit) - 1) / sizeof(Unit), 0);
  std::memcpy(units.data(), bytes.data(), bytes.size());
  for (Unit& unit : units) unit = big_endian ? boost::endian::endian_reverse(unit) : unit;
  return boost::locale::conv::utf_to_utf<char>(units, boost::locale::conv::stop);
}

// UTF-16 and UTF-32 show by a byte-order mark, or by the zero bytes of their first ASCII letters.
std::string to_utf8(const FileBytes& file) try {
  const std::string_view bytes = file.bytes;
  std::string zeros;
  for (const char byte : bytes.substr(0, 4)) zeros += byte == 0 ? '0' : 'x';
  if ((bytes.starts_with("\xFF\xFE") && zeros == "xx00") || zeros == "x000")
    return from_units<char32_t>(bytes, false);
  if (zeros == "00xx" || zeros == "000x") return from_units<char32_t>(bytes, true);
  if (bytes.starts_with("\xFF\xFE") || zeros == "x0x0") return from_units<char16_t>(bytes, false);
  if (bytes.starts_with("\xFE\xFF") || zeros == "0x0x") return from_units<char16_t>(bytes, true);
  return std::string(bytes);
} catch (const boost::locale::conv::conversion_error&) {
  throw InputError(file.name + ": this is neither text nor a binary format that nucert reads");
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

  if (text.starts_with("\uFEFF")) text.erase(0, 3);
  std::size_t size = std::min(text.find('\r'), text.size());
  for (std::size_t at = size; at < text.size(); ++at) {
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
