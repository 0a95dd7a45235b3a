// A sampler is a chain of links in a declared order, followed by the draw (docs/contract.md).
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

namespace nucert::reference {

// In the order of the default chain: each enumerator, and its name. reference/links/ defines its
// rule, and harness/links/ its traits.
#define NUCERT_LINKS(X)                     \
  X(kLogitBias, logit_bias)                 \
  X(kRepetitionPenalty, repetition_penalty) \
  X(kPresencePenalty, presence_penalty)     \
  X(kFrequencyPenalty, frequency_penalty)   \
  X(kTemperature, temperature)              \
  X(kTopK, top_k)                           \
  X(kTopP, top_p)                           \
  X(kMinP, min_p)

#define NUCERT_ENUMERATOR(enumerator, name) enumerator,
enum class Link : std::uint8_t { NUCERT_LINKS(NUCERT_ENUMERATOR) };
inline constexpr std::size_t kLinkCount = [] {
  using enum Link;
  return std::array{NUCERT_LINKS(NUCERT_ENUMERATOR)}.size();
}();
#undef NUCERT_ENUMERATOR

// Links in order, each at most once. A chain that is made with no arguments is the default one.
class Chain {
 public:
  constexpr Chain() {
    while (size_ < kLinkCount) add(static_cast<Link>(size_));
  }
  constexpr Chain(std::initializer_list<Link> links) {
    for (const Link link : links) add(link);
  }
  static constexpr Chain none() { return Chain(std::initializer_list<Link>()); }

  constexpr void add(Link link) { links_.at(size_++) = link; }
  constexpr const Link* begin() const { return links_.data(); }
  constexpr const Link* end() const { return links_.data() + size_; }
  constexpr std::size_t size() const { return size_; }
  constexpr Link operator[](std::size_t position) const { return links_[position]; }

  // size() for a link that is left out.
  constexpr std::size_t position(Link link) const {
    return static_cast<std::size_t>(std::find(begin(), end(), link) - begin());
  }
  constexpr bool has(Link link) const { return position(link) < size_; }
  constexpr bool precedes(Link first, Link second) const {
    return position(first) < position(second);
  }

  constexpr Chain first(std::size_t count) const {
    Chain prefix = none();
    while (prefix.size_ < count) prefix.add(links_[prefix.size_]);
    return prefix;
  }
  // The same links, with the one at `from` taken out and put back at `to`.
  constexpr Chain moved(std::size_t from, std::size_t to) const {
    Chain result = *this;
    for (; from < to; ++from) std::swap(result.links_[from], result.links_[from + 1]);
    for (; from > to; --from) std::swap(result.links_[from], result.links_[from - 1]);
    return result;
  }

  bool operator==(const Chain&) const = default;

 private:
  std::array<Link, kLinkCount> links_{};
  std::uint8_t size_ = 0;
};

// Which tokens a penalty reads: the prompt followed by the output, or the output alone.
enum class Reads : std::uint8_t { kAll, kOutput };

struct HistoryRules {
  Reads repetition_penalty = Reads::kAll;
  Reads presence_penalty = Reads::kOutput;
  Reads frequency_penalty = Reads::kOutput;
  std::int64_t window = 0;  // Only the last this many of those tokens; 0 is all of them.
  bool operator==(const HistoryRules&) const = default;
};

// Where log-probabilities are taken. A value below kRaw is the point just after that Link.
enum class Point : std::uint8_t { kRaw = kLinkCount, kFinal };
constexpr Point point_after(Link link) { return static_cast<Point>(link); }

}  // namespace nucert::reference
