// The IDs of the properties. What each one means is in its own file in properties/.
#pragma once

#include "harness/model/subject.h"

namespace nucert::harness {

// In the order of the report: each enumerator, and the function in properties/ that defines it.
#define NUCERT_PROPERTIES(X)                    \
  X(kNucleusMinimality, nucleus_minimality)     \
  X(kTieBreakOrder, tie_break_order)            \
  X(kEosStop, eos_stop)                         \
  X(kNoInputMutation, no_input_mutation)        \
  X(kRoundingFallback, rounding_fallback)       \
  X(kReferenceAgreement, reference_agreement)   \
  X(kInclusiveThreshold, inclusive_threshold)   \
  X(kStrictDraw, strict_draw)                   \
  X(kRenormalisation, renormalisation)          \
  X(kScanOrder, scan_order)                     \
  X(kLengthLimit, length_limit)                 \
  X(kDrawPerStep, draw_per_step)                \
  X(kStability, stability)                      \
  X(kMasks, masks)                              \
  X(kTemperature, temperature)                  \
  X(kGreedy, greedy)                            \
  X(kTopK, top_k)                               \
  X(kLongRows, long_rows)                       \
  X(kCallIndependence, call_independence)       \
  X(kBatchInvariance, batch_invariance)         \
  X(kValidation, validation)                    \
  X(kFrequencies, frequencies)                  \
  X(kTokenIndependence, token_independence)     \
  X(kBatchIndependence, batch_independence)     \
  X(kSeeding, seeding)                          \
  X(kOneDrawPerToken, one_draw_per_token)       \
  X(kReadsInBounds, reads_in_bounds)            \
  X(kValidReply, valid_reply)                   \
  X(kNoCrash, no_crash)                         \
  X(kNoHang, no_hang)                           \
  X(kRepeatability, repeatability)              \
  X(kMinP, min_p)                               \
  X(kLogitBias, logit_bias)                     \
  X(kRepetitionPenalty, repetition_penalty)     \
  X(kPresencePenalty, presence_penalty)         \
  X(kFrequencyPenalty, frequency_penalty)       \
  X(kLinkOrder, link_order)                     \
  X(kLogProbability, log_probability)           \
  X(kReturnedValues, returned_values)           \
  X(kRequestIndependence, request_independence) \
  X(kMaskObedience, mask_obedience)             \
  X(kLosslessSpeculation, lossless_speculation) \
  X(kViews, views)                              \
  X(kExtremeNoise, extreme_noise)

#define NUCERT_ENUMERATOR(enumerator, definition) enumerator,
enum class Property { NUCERT_PROPERTIES(NUCERT_ENUMERATOR) };
inline constexpr std::size_t kPropertyCount = [] {
  using enum Property;
  return std::array{NUCERT_PROPERTIES(NUCERT_ENUMERATOR)}.size();
}();
#undef NUCERT_ENUMERATOR
using Properties = EnumSet<Property>;

// A property's ID, from the name of its definition or of its link.
inline std::string with_hyphens(std::string name) {
  std::replace(name.begin(), name.end(), '_', '-');
  return name;
}

enum class Effort { kSmoke, kQuick, kStandard, kThorough };

// A GPU block has at most 1,024 threads, so kernels commonly change their method above that.
inline constexpr std::size_t kLongRow = 1025;

}  // namespace nucert::harness
