#include "harness/model/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <set>

namespace nucert::harness {

std::string exact_text(double value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

std::string rounded_text(double value, int digits) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value,
                                     std::chars_format::general, digits)
                           .ptr};
}

std::string list_text(std::span<const Id> ids) {
  constexpr std::size_t kEnds = kLongestWholeList / 3;
  const bool cut = ids.size() > kLongestWholeList;
  std::string text = "[";
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (cut && i == kEnds) {
      text += ", ...";
      i = ids.size() - kEnds;
    }
    text += (i == 0 ? "" : ", ") + std::to_string(ids[i]);
  }
  return text + "]" + (cut ? " (" + std::to_string(ids.size()) + " in all)" : "");
}

std::string difference_text(std::span<const Id> right, std::span<const Id> got) {
  if (std::max(right.size(), got.size()) <= kLongestWholeList) return "";
  const auto only_in = [](std::span<const Id> one, std::span<const Id> other) {
    const std::set<Id> own(one.begin(), one.end());
    const std::set<Id> others(other.begin(), other.end());
    std::vector<Id> ids;
    std::ranges::set_difference(own, others, std::back_inserter(ids));
    return ids;
  };
  const std::vector<Id> lacking = only_in(right, got);
  const std::vector<Id> added = only_in(got, right);
  std::string text = lacking.empty() ? "" : ", which lacks " + list_text(lacking);
  if (!added.empty()) text += (text.empty() ? ", which adds " : " and adds ") + list_text(added);
  return text;
}

std::string first_difference_text(std::span<const Id> right, std::span<const Id> got) {
  if (got.size() <= kLongestWholeList) return "";
  return ", first differing at index " +
         std::to_string(std::ranges::mismatch(right, got).in2 - got.begin());
}

std::string grouped(std::uint64_t number) {
  if (number < 1000) return std::to_string(number);
  return grouped(number / 1000) + "," + std::to_string(1000 + number % 1000).substr(1);
}

}  // namespace nucert::harness
