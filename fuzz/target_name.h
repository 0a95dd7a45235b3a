// One program serves several targets, and is linked or copied to the name of each.
#pragma once

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string_view>

namespace nucert::harness::fuzz {

// The entry for NAME, in a program that was run as fuzz_NAME.
template <class Entry>
const auto& entry_of_this_target(const std::map<std::string_view, Entry>& entries) {
  const std::string_view program = program_invocation_short_name;
  const auto found = program.starts_with("fuzz_") ? entries.find(program.substr(5)) : entries.end();
  if (found != entries.end()) return *found;
  std::fprintf(stderr, "nucert: run this program by the name of a target, such as fuzz_%s\n",
               entries.begin()->first.data());
  std::_Exit(2);
}

}  // namespace nucert::harness::fuzz
