// Files that appear whole or not at all.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace nucert::harness {

// A pipe or a device, such as /dev/stdout. It is written in place, since renaming would replace it.
bool is_stream(const std::string& path);

// The file that a write to `path` makes or replaces. A link is written through, even to nothing.
std::filesystem::path target_of(const std::string& path);

// Throws InputError now if write_atomically would fail for want of a folder or permission.
void require_writable(const std::string& path);

void write_atomically(const std::string& path, std::string_view contents);

}  // namespace nucert::harness
