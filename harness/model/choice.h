// Reading the name of an enumerator from a flag, a file or an option.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>

#include "harness/model/enum_set.h"

namespace nucert::harness {

// The message for a text that is none of the names. It suggests the nearest.
std::string no_such_choice(std::string_view what, std::string_view text,
                           std::span<const std::string_view> names);

template <class Enum, class Error = std::invalid_argument>
Enum choice(std::string_view what, std::string_view text) {
  if (const std::optional<Enum> found = named<Enum>(text)) return *found;
  throw Error(no_such_choice(what, text, names_of<Enum>()));
}

// From a list such as "any-tie,in-place".
template <class Enum>
EnumSet<Enum> choices(std::string_view what, std::string_view list) {
  EnumSet<Enum> set;
  while (!list.empty()) {
    const std::string_view name = list.substr(0, list.find(','));
    set.add(choice<Enum>(what, name));
    list.remove_prefix(std::min(name.size() + 1, list.size()));
  }
  return set;
}

}  // namespace nucert::harness
