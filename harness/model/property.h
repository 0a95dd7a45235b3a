// The properties. Each ID is a diagnosis; docs/properties.md describes them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "harness/model/subject.h"

namespace nucert::harness {

// In the order of the report.
enum class Property {
  kNucleusMinimality,
  kTieBreakOrder,
  kEosStop,
  kNoInputMutation,
  kRoundingFallback,
  kReferenceAgreement,
  kInclusiveThreshold,
  kStrictDraw,
  kRenormalisation,
  kScanOrder,
  kLengthLimit,
  kDrawPerStep,
  kStability,
  kMasks,
  kTemperature,
  kGreedy,
  kTopK,
  kLongRows,
  kCallIndependence,
  kBatchInvariance,
  kValidation,
  kFrequencies,
  kTokenIndependence,
  kBatchIndependence,
  kSeeding,
  kOneDrawPerToken,
  kReadsInBounds,
  kValidReply,
  kNoCrash,
  kNoHang,
  kRepeatability,
};
inline constexpr std::size_t kPropertyCount =
    static_cast<std::size_t>(Property::kRepeatability) + 1;
using Properties = EnumSet<Property>;

inline constexpr std::size_t kLongRow = 1025;
inline constexpr double kHugeLogit = 64;

struct PropertyInfo {
  std::string_view id;
  // Of two properties that explain the same failures, the more specific is charged.
  int specificity;
  std::string_view likely_mistake;
  std::uint64_t least_cases = 100;
  std::uint64_t least_draws = 0;  // For a statistical property.
  // For a property that only an adapter can see: the key of the reply that reports it.
  std::string_view reported_by;
};

const PropertyInfo& info(Property property);

// If these terms rule the property out, what would enable it.
std::optional<std::string> ruled_out(Property property, const Terms& terms);

}  // namespace nucert::harness
