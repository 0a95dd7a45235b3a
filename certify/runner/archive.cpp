#include "certify/runner/archive.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include <cstdlib>

#include "certify/formats/input_error.h"
#include "certify/runner/child_process.h"

namespace nucert::harness {
namespace {

constexpr const char* kUnpackScript =
#include "unpack.py.inc"
    ;

bool is_archive(std::string_view bytes) {
  // The last is how torch.save began a file before it wrote zip archives.
  return bytes.starts_with("PK\x03\x04") || bytes.starts_with("PK\x05\x06") ||
         bytes.starts_with("\x80\x02\x8A\x0A\x6C\xFC\x9C\x46");
}

// A child inherits it.
Descriptor file_in_memory(std::string_view bytes) {
  Descriptor file(checked(memfd_create("nucert", 0), "memfd_create"));
  write_all(file.number(), bytes);
  return file;
}

std::string path_of(const Descriptor& descriptor) {
  return "/proc/self/fd/" + std::to_string(descriptor.number());
}

std::string last_line_from(const Descriptor& pipe) {
  std::string text;
  char buffer[4096];
  for (ssize_t size = 0; (size = read(pipe.number(), buffer, sizeof buffer)) != 0;) {
    if (size > 0 || errno != EINTR)
      text.append(buffer, static_cast<std::size_t>(checked(size, "read")));
  }
  if (text.ends_with('\n')) text.pop_back();
  return text.substr(text.rfind('\n') + 1);  // From 0 if there is one line.
}

}  // namespace

FileBytes unpacked(const FileBytes& file, const std::string& tensor) {
  if (!is_archive(file.bytes)) return file;
  if (file.bytes.size() > kMostTextBytes)
    throw InputError(file.name + ": archives are limited to 1 GiB; save the rows as .npy");
  // With -c, Python would import from the current folder, where a torch.py may lie by the logits.
  const Descriptor script = file_in_memory(kUnpackScript);
  const Descriptor archive = file_in_memory(file.bytes);
  const Descriptor result = file_in_memory("");

  const char* const named = std::getenv("NUCERT_PYTHON");
  const std::string python = named != nullptr && *named != '\0' ? named : "python3";
  ChildProcess child({python, path_of(script), std::to_string(archive.number()),
                      std::to_string(result.number()), tensor});
  child.input.reset();
  const std::string line = last_line_from(child.errors);
  std::optional<int> status;
  while (!status) status = child.wait_for(std::chrono::seconds(1));

  if (WIFEXITED(*status) && WEXITSTATUS(*status) == 2) throw InputError(file.name + ": " + line);
  if (WIFSIGNALED(*status))
    throw InputError(file.name + ": unpacking it ended with " + status_text(*status));
  if (*status != 0) {
    throw InputError(file.name + ": " + python + " is needed to unpack it, but ended with " +
                     status_text(*status) + (line.empty() ? "" : " (" + line + ")") +
                     ". NUCERT_PYTHON may name another Python");
  }
  FileBytes array = open_file(path_of(result));
  array.name = file.name;
  array.name_in_archive = line;
  return array;
}

}  // namespace nucert::harness
