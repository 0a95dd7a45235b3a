// A fuzz input that holds the logits, top_p, the draws and every other setting as plain values.
//
// It is kRawMark followed by records of 12 bytes, little-endian: one byte for the Field, three for
// a whole number called the key, and a double. Any bytes can be read. A record that means nothing
// is skipped, and what has no record is off. The committed corpus depends on this layout.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "harness/generate/form.h"

namespace nucert::harness::fuzz {

inline constexpr std::string_view kRawMark = "nucert:r";
inline constexpr std::size_t kRecordBytes = 12;
// Each draw is a step of a loop, which costs a whole row.
inline constexpr std::size_t kMostDraws = 8;
// Enough for a token outside the nucleus to show, and few enough to be quick.
inline constexpr std::size_t kSeededTokens = 16;
// Enough to show a bias of a few percent in a token of probability 0.1.
inline constexpr std::size_t kLongestStream = 65536;

enum class Field : std::uint8_t {
  kLogit,    // The next logit of the row, and as the key how many more copies of it follow.
  kDraw,     // The next draw.
  kSetting,  // The value of the Link that the key names.
  kBias,     // The bias of the token that the key names.
  // The key is the next token of that history, and the value is how many more copies follow.
  kPromptToken,
  kOutputToken,
  kChainLink,  // The next Link of the chain. With no such record, the chain is the default one.
  kOption,     // A whole number for the Option that the key names.
};

enum class Option : std::uint8_t {
  // Each of these chooses among those that the subject declares.
  kOp,
  kDtype,
  kInput,  // For probabilities, the row is the softmax of the logits.
  kScan,
  kVariant,  // As SamplerTarget::use_variant takes it.
  kSeed,
  kMoreTokens,  // For sample_seeded, beyond kSeededTokens. Only many tokens show a bias.
  kEos,         // One more than the token. A loop has the same row at every step.
  // These and the chain count only for a subject that takes any chain.
  kWindow,
  kReads,     // A bit for each penalty, set if it reads the other history than by default.
  kLogprobs,  // One more than the Point, or 0 for none.
};
inline constexpr std::size_t kOptionCount = static_cast<std::size_t>(Option::kLogprobs) + 1;

// Equal logits in a row, so that a few bytes can hold a whole vocabulary.
struct Run {
  double logit;
  std::size_t count = 1;
  bool operator==(const Run&) const = default;
};

struct RawInput {
  std::vector<Run> runs;
  Values draws;
  Settings settings;  // Only its links, chain and tokens are stored. The rest is in the options.
  std::array<std::uint32_t, kOptionCount> options{};

  std::uint32_t& option(Option which) { return options.at(static_cast<std::size_t>(which)); }
  std::uint32_t option(Option which) const { return options.at(static_cast<std::size_t>(which)); }
  std::size_t length() const;
  std::size_t seeded_tokens() const;
  bool operator==(const RawInput&) const = default;
};

bool has_raw_mark(std::span<const std::uint8_t> bytes);
// It has at least one logit and one draw, and at most kLongestRow logits.
RawInput read_raw(std::span<const std::uint8_t> bytes);
std::vector<std::uint8_t> write_raw(const RawInput& raw);

Form form_of(const RawInput& raw, const Terms& terms);
// The input as a request, with its numbers rounded to the subject's types and without the links
// that the subject lacks. Nothing if the subject has still not declared that it takes it.
std::optional<Case> case_of(const RawInput& raw, const Terms& terms);

}  // namespace nucert::harness::fuzz
