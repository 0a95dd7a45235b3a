// A sampler as a chain of links in a declared order, followed by the draw.
//
// Edits come first, in any order among themselves. Temperature and the cuts follow, in any order.
// docs/contract.md is the full definition.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace nucert {

enum class Input { kLogits, kProbabilities };
enum class Scan { kId, kRank };

enum class Link {
  kLogitBias,
  kRepetitionPenalty,
  kPresencePenalty,
  kFrequencyPenalty,
  kTemperature,
  kTopK,
  kTopP,
  kMinP,
};

inline constexpr std::array<Link, 8> kDefaultLinks = {Link::kLogitBias,
                                                      Link::kRepetitionPenalty,
                                                      Link::kPresencePenalty,
                                                      Link::kFrequencyPenalty,
                                                      Link::kTemperature,
                                                      Link::kTopK,
                                                      Link::kTopP,
                                                      Link::kMinP};

// The name of the link's setting, such as "min_p".
const char* link_name(Link link);

// What a penalty reads: the prompt followed by the output, or the output alone.
enum class Reads { kAll, kOutput };

struct HistoryRules {
  Reads repetition_penalty = Reads::kAll;
  Reads presence_penalty = Reads::kOutput;
  Reads frequency_penalty = Reads::kOutput;
  std::int64_t window = 0;  // A penalty reads only this many of the last tokens. 0 keeps them all.
};

struct Bias {
  std::int64_t token;
  double bias;  // -infinity masks the token.
};

// Every default is that link's "off". A link that `links` leaves out is not applied, but its
// setting must still be valid. IDs outside the row are ignored. The spans must outlast the call.
struct Chain {
  std::span<const Link> links = kDefaultLinks;
  double top_p = 1;
  double temperature = 1;  // 0 is greedy. Has no effect on probabilities.
  std::int64_t top_k = 0;
  double min_p = 0;
  std::span<const Bias> logit_bias{};
  double repetition_penalty = 1;
  double presence_penalty = 0;
  double frequency_penalty = 0;
  HistoryRules history{};
  std::span<const std::int64_t> prompt_tokens{};
  std::span<const std::int64_t> output_tokens{};
  Input input = Input::kLogits;
  Scan scan = Scan::kId;
};

// Where in a chain log-probabilities are taken.
struct LogProbabilityPoint {
  enum class Kind { kRaw, kAfter, kFinal };

  static constexpr LogProbabilityPoint raw() { return {Kind::kRaw}; }
  static constexpr LogProbabilityPoint after(Link link) { return {Kind::kAfter, link}; }
  static constexpr LogProbabilityPoint final_() { return {Kind::kFinal}; }  // NOLINT(*-naming)

  Kind kind = Kind::kFinal;
  Link link = Link::kTemperature;  // Read only for kAfter.
};

}  // namespace nucert
