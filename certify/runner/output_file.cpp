#include "certify/runner/output_file.h"

#include <cstdio>
#include <cstring>

#include "certify/formats/input_error.h"
#include "certify/runner/descriptor.h"

namespace nucert::harness {
namespace {

namespace fs = std::filesystem;

std::string draft_of(const std::string& target) {
  return (fs::path(target).parent_path() / (".nucert-" + std::to_string(getpid()) + ".tmp"))
      .string();
}

[[noreturn]] void refuse(const std::string& path, int error) {
  throw InputError("cannot write " + path + ": " + std::strerror(error));
}

}  // namespace

bool is_stream(const std::string& path) {
  std::error_code ignored;
  return path.starts_with("/dev/std") || path.starts_with("/dev/fd/") ||
         fs::is_other(path, ignored);
}

fs::path target_of(const std::string& path) {
  fs::path target = fs::absolute(path);
  // This refuses a loop of links.
  std::error_code error;
  if (!fs::exists(target, error) && error) refuse(path, error.value());
  while (fs::is_symlink(target)) target = target.parent_path() / fs::read_symlink(target);
  return fs::weakly_canonical(target.parent_path()) / target.filename();
}

void require_writable(const std::string& path) {
  std::error_code error;
  if (fs::is_directory(path, error) || !fs::path(path).has_filename()) refuse(path, EISDIR);
  const bool exists = fs::exists(path, error);
  if (error) refuse(path, error.value());
  if (exists && access(path.c_str(), W_OK) != 0) refuse(path, errno);
  if (exists && is_stream(path)) return;
  const std::string draft = draft_of(target_of(path));
  if (Descriptor(open(draft.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666)).number() <
      0)
    refuse(path, errno);
  unlink(draft.c_str());
}

void write_atomically(const std::string& path, std::string_view contents) {
  const bool stream = is_stream(path) && fs::exists(path);
  const std::string target = target_of(path);
  const std::string draft = stream ? path : draft_of(target);
  try {
    const int flags = stream ? O_APPEND : O_CREAT | O_TRUNC | O_NOFOLLOW;
    const Descriptor file(checked(open(draft.c_str(), O_WRONLY | O_CLOEXEC | flags, 0666), "open"));
    write_all(file.number(), contents);
    if (stream) return;
    checked(fsync(file.number()), "fsync");
    checked(std::rename(draft.c_str(), target.c_str()), "rename");
  } catch (const std::system_error& error) {
    if (!stream) unlink(draft.c_str());
    refuse(path, error.code().value());
  }
}

}  // namespace nucert::harness
