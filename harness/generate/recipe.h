// A small description of a trial, which RapidCheck and the fuzzers both fill in. Every recipe
// expands to a trial that the subject has declared it can take.
#pragma once

#include <cstdint>
#include <optional>

#include "harness/generate/random.h"
#include "harness/model/subject.h"

namespace nucert::harness {

struct Recipe;

// The overall form of a trial, and how one is made. Each is defined beside its generator. One that
// a single property uses can be defined in that property's file, and need not be named here.
struct Structure {
  Trial (*make)(const Recipe&, const Terms&, Random&);
  // A subject for which this is false gets kStep instead.
  bool (*suits)(const Recipe&, const Description&) = nullptr;

  bool operator==(const Structure&) const = default;

  static const Structure kStep;          // One row.
  static const Structure kUnrounded;     // One on which nothing rounds, with settings on its edges.
  static const Structure kFallback;      // One whose plain running sum ends short of the last draw.
  static const Structure kNearMidpoint;  // One with a sum up to 2^-1800 from a rounding midpoint.
  static const Structure kLoop;
  static const Structure kHistory;  // A row after a related one.
  static const Structure kBatch;
  static const Structure kInvalid;
  static const Structure kFrequencies;
  static const Structure kSeeding;
  static const Structure kBatchNoise;  // A batch of equal rows with different seeds.
  static const Structure kTail;        // Random tokens from one row, to weigh its tail.
  static const Structure kLateEos;     // A loop over long rows that differ only near their ends.
  static const Structure kEveryday;    // A long row with a given nucleus, at everyday settings.
  static const Structure kScenario;
};

template <const EnumSet<Op>& Ops>
bool takes_one_of(const Recipe& /*recipe*/, const Description& subject) {
  return subject.row_ops().has_any(Ops);
}

enum class Shape : std::uint8_t {
  kGaussian,
  kEqual,
  kLevels,    // A few values, each repeated.
  kNearTies,  // Values from one ulp to a percent apart.
  kDecay,     // Geometric or Zipf.
  kSparse,    // A few heavy tokens among negligible ones.
  kPlateau,   // A few heavy tokens, and a tail that matters only as a whole.
  kRatios,    // Small whole numbers as weights.
  kExtremes,  // Signed zeros, subnormals, and the edges of exp's range and of the dtype's.
  kMaxValue = kExtremes,
};

enum class Order : std::uint8_t {
  kShuffled,
  kDescending,
  kAscending,
  kHeavyAtEdges,
  kMaxValue = kHeavyAtEdges
};
enum class Magnitude : std::uint8_t {
  kSmall,
  kModelLike,
  kOverflowing,
  kVast,
  kMaxValue = kVast,  // Only a family chooses the last.
  kWholeUlps,         // Neighbouring numbers are from a quarter to 16 apart there.
};
enum class Masking : std::uint8_t { kNone, kFew, kMost, kEnds, kAllButOne, kMaxValue = kAllButOne };
enum class TemperatureKind : std::uint8_t { kNone, kTempered, kGreedy, kMaxValue = kGreedy };

enum class Threshold : std::uint8_t {
  kTypical,
  kUniform,
  kMidToken,       // Halfway through a token's probability.
  kOnBoundary,     // On a cumulative value, or `ulps` from it.
  kPastTolerance,  // Just further from a cumulative value than rounding could explain.
  kInsideTie,
  kOne,
  kNearOne,
  kTiny,
  kMaxValue = kTiny,  // Fuzzers and variations choose among those above. Families choose the rest.
  kLastBelowOne,
  kLeast,     // The smallest that the arithmetic holds.
  kEveryday,  // 0.9 or 0.95.
};

// Sets one finite logit in each row, before anything is aimed at it.
struct Edit {
  int position;  // From the end, if negative.
  double logit;
};

struct ScenarioRecipe {
  enum class Aim : std::uint8_t {
    kAny,        // Short requests, mostly such that one token shows a fault.
    kSeeds,      // Random requests, which are sent again under another script.
    kCuts,       // One or two requests with enough tokens to show a nucleus.
    kCounts,     // Thousands of tokens from a few distributions.
    kCrowd,      // More requests at once than fit a small batch.
    kLong,       // Long prompts and long outputs.
    kRepeats,    // A penalty on a token that comes hundreds of times.
    kPreempted,  // A request is preempted at every length that it passes through.
    kWide,       // A long row, much of which is in the nucleus.
    kLateDraft,  // Many short requests, whose one random token comes after several sure drafts.
  };

  Aim aim = Aim::kAny;
  // These are used if the subject has them. The seed chooses among its other features.
  EnumSet<Feature> features;
  bool stops = false;       // Most requests have an EOS token.
  bool long_steps = false;  // For kCounts: long requests, with many drafts that are mostly taken.
  // The number of an add is the seed of its request. Any command that is out of place is dropped.
  std::vector<Event> commands;
};

struct Recipe {
  Structure structure = Structure::kStep;
  std::uint32_t length = 4;
  Shape shape = Shape::kGaussian;
  Order order = Order::kShuffled;
  Magnitude magnitude = Magnitude::kSmall;
  Masking masking = Masking::kNone;
  TemperatureKind temperature = TemperatureKind::kNone;
  bool top_k = false;
  bool top_k_inside_tie = false;  // If there is a top_k, and the row has a tie.
  Threshold threshold = Threshold::kTypical;
  int ulps = 0;
  // How many tokens to ask for when only their frequencies can be judged.
  std::uint32_t draws = 24;
  std::optional<Input> input;  // Used if the subject takes it; otherwise the seed chooses.
  std::optional<Op> op;        // Likewise.
  std::uint64_t seed = 0;      // Of every remaining detail.
  std::vector<Edit> edits;
  // Turned on too, as far as the subject offers them. One that takes any chain then gets its links
  // in a random order.
  EnumSet<Link> links;
  std::uint32_t nucleus = 1;     // For kEveryday.
  std::uint32_t batch_size = 0;  // For kBatch; 0 leaves it to the seed.
  bool compared = false;         // For kBatch and kHistory: ask for answers that can be compared.
  bool order_matters = false;    // Search for a row on which every other order of links would show.
  bool padded = true;            // If the subject takes only longer rows: pad a short one.
  bool banned_ranges = false;    // For a given row: take 100 from ranges of logits, as a ban does.
  bool spoiled_row = false;      // For kBatch: one other row holds NaN, or is all masked.
  bool unseeded_rows = false;    // For a seeded batch: the other rows have no seed.
  // The row is not scaled to suit it. If it is 0, it is sent even without the feature greedy.
  std::optional<double> given_temperature;
  ScenarioRecipe scenario;

  bool turns_on(Link link) const {
    return links.has(link) || (link == Link::kTopK && top_k) ||
           (link == Link::kTemperature && temperature == TemperatureKind::kTempered);
  }
};

Trial expand(const Recipe& recipe, const Terms& terms);

// A trial on these logits, or nothing if the subject cannot take them. With `as_given` they keep
// their type and precision where the subject allows.
std::optional<Trial> expand_on_row(const Recipe& recipe, const Values& logits, bool as_given,
                                   const Terms& terms);

}  // namespace nucert::harness
