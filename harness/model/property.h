// The IDs of the properties. What each one means is in its own file in properties/.
#pragma once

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
  kMinP,
  kLogitBias,
  kRepetitionPenalty,
  kPresencePenalty,
  kFrequencyPenalty,
  kLinkOrder,
  kLogProbability,
  kReturnedValues,
  kRequestIndependence,
  kMaskObedience,
  kLosslessSpeculation,
  kViews,
  kExtremeNoise,
};
inline constexpr std::size_t kPropertyCount = static_cast<std::size_t>(Property::kExtremeNoise) + 1;
using Properties = EnumSet<Property>;

enum class Effort { kSmoke, kQuick, kStandard, kThorough };

// A GPU block has at most 1,024 threads, so kernels commonly change their method above that.
inline constexpr std::size_t kLongRow = 1025;

}  // namespace nucert::harness
