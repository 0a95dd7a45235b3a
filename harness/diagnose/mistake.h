// The mistakes that a diagnosis can name. docs/mistakes.md says what each one means.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "harness/model/enum_set.h"

namespace nucert::harness {

enum class Mistake {
  // The cut.
  kCrossingTokenDropped,
  kExtraToken,
  kCutAtOneMinusP,
  kNoCut,
  kEmptyNucleus,
  kThresholdNeverReached,
  kThresholdShifted,
  kStrictComparison,
  kCutNotRenormalised,
  kLeastTokensKept,
  kTiesKept,
  kTiesDropped,
  kTopKOffByOne,
  kAbsoluteMinP,
  kMinPOnLogits,
  kHiddenTopK,
  kHiddenTopP,
  kHiddenMinP,
  // The ranking.
  kLeastLikelyFirst,
  kNotSorted,
  kRankForId,
  kTieOrder,
  // The links.
  kLinkOrder,
  kIgnoredSetting,
  kWrongTemperature,
  kWrongBias,
  kPenaltiesSwapped,
  kPenaltySign,
  kPenaltyCount,
  kPenaltyAfterSoftmax,
  kWrongHistory,
  kEditSkipsToken,
  kLogProbabilityPoint,
  kLogProbabilityBase,
  // The arithmetic.
  kNarrowArithmetic,
  kOrdinaryRounding,
  kSoftmaxOverflow,
  kSoftmaxTwice,
  kFiniteMask,
  // The draw.
  kAlwaysGreedy,
  kUniformDraw,
  kDrawNotRenormalised,
  kWrongScanOrder,
  kInclusiveDraw,
  kWrongFallback,
  kCutTokenDrawn,
  // Loops, batches and seeds.
  kEosIgnored,
  kEosLeftOut,
  kLimitOffByOne,
  kFirstStepReused,
  kBatchSharesSetting,
  kMixedBatch,
  kBatchFails,
  kSeedIgnored,
  kGeneratorNotAdvanced,
  kSeedPlusStep,
  kSeedDependsOnBatch,
  // What is seen directly.
  kInputOverwritten,
  kReadPastEnd,
  kInvalidInputAccepted,
  kValidInputFails,
  kStaleState,
  kUnknown,
};
static_assert(static_cast<int>(Mistake::kUnknown) < 63, "an EnumSet holds at most 63 members");
using Mistakes = EnumSet<Mistake>;

// A mistake as one subject makes it.
struct Cause {
  // A fitted number, the name of a type or a link, or an order of links.
  using Value = std::variant<std::monostate, double, std::string, std::vector<std::string>>;

  Mistake id = Mistake::kUnknown;
  // It follows "behaves as if". For kUnknown it is a sentence on what was seen.
  std::string text;
  Value value;

  bool operator==(const Cause&) const = default;
};

// "It behaves as if top-k 40 were on."
std::string sentence_of(const Cause& cause);

// How much a mistake matters on real rows at everyday settings.
struct Impact {
  std::uint64_t rows = 0;     // That were tried. With none, it was not measured.
  std::uint64_t showing = 0;  // Those on which it changes the answer.
  // The total variation distance from the right distribution, over the rows that show it.
  double mean_moved = 0;
  double most_moved = 0;
  bool any_row = false;  // It does not depend on the row, so none was tried.
};

}  // namespace nucert::harness

template <>
std::span<const std::string_view> nucert::names_of<nucert::harness::Mistake>();
