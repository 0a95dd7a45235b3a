// The bytes of a file: mapped where possible, and read whole from a pipe or standard input ("-").
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace nucert::harness {

// The most that is held in memory: a text file, an archive, or anything from a pipe.
inline constexpr std::size_t kMostTextBytes = std::size_t{1} << 30;

struct FileBytes {
  std::string name;  // For messages.
  std::string_view bytes;
  std::shared_ptr<const void> owner;
  std::string name_in_archive;  // Empty for a file of its own.
};

FileBytes open_file(const std::string& path);

// The file as UTF-8 with "\n" line ends, whatever its byte-order mark, UTF-16 or line ends.
std::string decode_text(const FileBytes& file);

// As in "name:3:14: ", to start a message about text[offset].
std::string place_in(std::string_view text, std::size_t offset, const std::string& name);

// Nothing unless the whole text is a number that does not overflow.
std::optional<double> parse_double(const std::string& text);

}  // namespace nucert::harness
