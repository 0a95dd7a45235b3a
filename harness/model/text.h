// Numbers and lists as they appear in findings.
#pragma once

#include <span>
#include <string>

#include "harness/model/case.h"

namespace nucert::harness {

// The shortest text that reads back as the same double.
std::string exact_text(double value);
std::string rounded_text(double value, int digits = 3);

inline constexpr std::size_t kLongestWholeList = 24;
// "[1, 2, 3]", with the middle of a longer list left out.
std::string list_text(std::span<const Id> ids);

template <class Enum>
std::string names_text(EnumSet<Enum> set) {
  std::string text;
  for (const Enum member : set.members())
    text += (text.empty() ? "" : ", ") + std::string(name_of(member));
  return text;
}

}  // namespace nucert::harness
