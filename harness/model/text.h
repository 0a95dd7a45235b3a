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
// What list_text() may have left out: ", which lacks [7] and adds [9]" for two sets, and
// ", first differing at index 30" for two sequences. For short lists they are empty.
std::string difference_text(std::span<const Id> right, std::span<const Id> got);
std::string first_difference_text(std::span<const Id> right, std::span<const Id> got);

// "1,204".
std::string grouped(std::uint64_t number);

template <class Enum>
std::string names_text(EnumSet<Enum> set) {
  std::string text;
  for (const Enum member : set.members())
    text += (text.empty() ? "" : ", ") + std::string(name_of(member));
  return text;
}

}  // namespace nucert::harness
