// What the harness knows of each link, beyond the contract's rule for it in reference/links/. JSON,
// flags, the generators, the judge and the shrinker are all driven by this table.
#pragma once

#include <optional>
#include <vector>

#include "harness/model/subject.h"

namespace nucert::harness {

struct CutBasis;  // harness/judge/chain_readings.h
struct LinkAim;   // harness/generate/aim.h

struct LinkTraits {
  std::optional<Feature> feature;  // What a subject declares to offer it. Every subject has top-p.
  enum class Type { kReal, kWhole, kList } type = Type::kReal;
  std::string_view help;  // For its flag.
  Values simpler;         // What the shrinker tries in place of a value, after turning it off.
  // Chooses a setting that tests the link on a row. Temperature is chosen before the row is made,
  // and top-p last, by the Aimer.
  void (*aim)(const LinkAim&) = nullptr;
  // For a cut whose edge does not depend on the mass that is left: each number of tokens that it
  // may keep, given rounding and the link's departures. The contract's number comes first.
  std::vector<std::size_t> (*allowed_counts)(const CutBasis&) = nullptr;
};

const LinkTraits& traits_of(Link link);

#define NUCERT_DECLARATION(enumerator, name) LinkTraits name##_traits();
NUCERT_LINKS(NUCERT_DECLARATION)
#undef NUCERT_DECLARATION

inline constexpr EnumSet<Link> kPenalties = {Link::kRepetitionPenalty, Link::kPresencePenalty,
                                             Link::kFrequencyPenalty};
inline constexpr EnumSet<Link> kEdits = kPenalties | EnumSet{Link::kLogitBias};
// Those beyond temperature, top-k and top-p.
inline constexpr EnumSet<Link> kFurtherLinks =
    EnumSet<Link>::from_bits((1U << kLinkCount) - 1) -
    EnumSet{Link::kTemperature, Link::kTopK, Link::kTopP};

EnumSet<Link> links_on(const Settings& settings);
EnumSet<Link> links_offered(const Description& subject);

// Every chain that moves one link past another that is on, and is still valid.
std::vector<Chain> other_orders(const Settings& settings);

}  // namespace nucert::harness
