// The bytes of a file: mapped where possible, and read whole from a pipe or standard input ("-").
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace nucert::harness {

// The most that is held in memory: a text file, or anything from a pipe.
inline constexpr std::size_t kMostTextBytes = std::size_t{1} << 30;

struct FileBytes {
  std::string name;  // For messages.
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};

FileBytes open_file(const std::string& path);

// The file as UTF-8 with "\n" line ends, whatever its byte-order mark, UTF-16 or line ends.
std::string decode_text(const FileBytes& file);

}  // namespace nucert::harness
