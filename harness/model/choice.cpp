#include "harness/model/choice.h"

#include <numeric>
#include <utility>

namespace nucert::harness {
namespace {

constexpr std::size_t kLongestQuote = 60;

// Levenshtein's distance, but a name that contains the text counts as near.
std::size_t distance(std::string_view text, std::string_view name) {
  if (text.size() > 2 && name.find(text) != std::string_view::npos) return 1;
  std::vector<std::size_t> costs(name.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (const char letter : text) {
    std::size_t diagonal = costs[0]++;
    for (std::size_t i = 1; i < costs.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == name[i - 1] ? 0 : 1);
      diagonal = std::exchange(costs[i], std::min({replaced, costs[i] + 1, costs[i - 1] + 1}));
    }
  }
  return costs.back();
}

}  // namespace

std::string no_such_choice(std::string_view what, std::string_view text,
                           std::span<const std::string_view> names) {
  text = text.substr(0, kLongestQuote);
  const auto nearest =
      std::min_element(names.begin(), names.end(), [&](std::string_view a, std::string_view b) {
        return distance(text, a) < distance(text, b);
      });
  std::string all;
  for (const std::string_view name : names) all += (all.empty() ? "" : ", ") + std::string(name);
  // A name that shares little with the text is no suggestion.
  const bool near = 2 * distance(text, *nearest) <= text.size();
  return std::string(what) + " cannot be \"" + std::string(text) + "\"." +
         (near ? " Did you mean " + std::string(*nearest) + "?" : "") + " The choices are " + all +
         ".";
}

}  // namespace nucert::harness
