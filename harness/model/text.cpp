#include "harness/model/text.h"

#include <array>
#include <charconv>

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

}  // namespace nucert::harness
