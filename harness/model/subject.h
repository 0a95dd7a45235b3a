// A sampler under test, what it says of itself, and the terms on which it is judged.
#pragma once

#include <bitset>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "harness/model/case.h"

namespace nucert::harness {

enum class Level { kExact, kFaithful, kDistribution };
enum class Feature {
  kMasks,
  kTemperature,
  kGreedy,
  kTopK,
  kValidation,
  kMinP,
  kLogitBias,
  kRepetitionPenalty,
  kPresencePenalty,
  kFrequencyPenalty,
  kAnyChain,  // It honours whatever chain, history and logprobs a request carries.
  kStopTokenIds,
  kMinTokens,
  kBadWords,
  kGrammar,
  kPreemption,
  kDrafts,
  kUnseeded,
};
// Those of a sampler that has only temperature, top-k and top-p.
inline constexpr EnumSet<Feature> kBasicFeatures = {
    Feature::kMasks, Feature::kTemperature, Feature::kGreedy, Feature::kTopK, Feature::kValidation};

inline constexpr EnumSet<Feature> kMaskFeatures = {Feature::kMinTokens, Feature::kBadWords,
                                                   Feature::kGrammar};
// Only a scenario can test these, though a seeded batch can test the last.
inline constexpr EnumSet<Feature> kScenarioFeatures =
    kMaskFeatures |
    EnumSet{Feature::kStopTokenIds, Feature::kPreemption, Feature::kDrafts, Feature::kUnseeded};

// Each permits a behaviour, and does not demand it. The judge and the links' files apply them.
enum class Departure {
  kAnyTie,
  kTopPKeepsTies,
  kTopKKeepsTies,
  kStrictThreshold,
  kTemperatureLast,
  kJointTopK,
  kInPlace,
  kStrictMinP,
  kUnstableTies,
  kTinyTemperatureGreedy,
  kSharedGenerator,
};
using Departures = EnumSet<Departure>;
// Bit d stands for Departures::from_bits(d).
using DepartureSets = std::bitset<std::size_t{2} << static_cast<int>(Departure::kSharedGenerator)>;

struct Range {
  double least = -std::numeric_limits<double>::infinity();
  double most = std::numeric_limits<double>::infinity();
  bool has(double value) const { return value >= least && value <= most; }
  bool operator==(const Range&) const = default;
};

// A table that a subject's model holds already, as a server's does.
struct FixedTable {
  std::vector<Values> rows;
  std::vector<Values> draft_rows;
  Id eos = -1;  // Every request on it ends at this token, if it has one.
};

struct Description {
  std::string name;
  EnumSet<Op> ops;
  EnumSet<Input> inputs = {Input::kLogits};
  EnumSet<Dtype> dtypes = {Dtype::kF64};
  EnumSet<Scan> scans = {Scan::kId};
  std::optional<Dtype> arithmetic;
  Departures departures;
  EnumSet<Feature> features;
  std::size_t least_vocab = 1;
  std::size_t most_vocab = 262144;
  double max_logit = std::numeric_limits<double>::max();
  std::optional<Chain> chain;
  HistoryRules history;
  std::optional<Point> logprobs;
  bool logprobs_optional =
      false;  // The point is a preset's, and the subject may have none to give.
  std::array<Range, kLinkCount> ranges{};  // The values that each link's setting may take.
  // If these are not empty, they are the only sizes that it takes, in increasing order.
  std::vector<std::size_t> lengths;
  std::vector<std::size_t> batch_sizes;
  std::vector<std::string> defaults;  // Parameters that its adapter leaves at their defaults.
  bool greedy_optional = false;       // It is sent a temperature of 0, which it may refuse.
  bool binary_rows = false;
  EnumSet<Layout> layouts;  // Those that it can be given, beside contiguous rows.
  // It shows only tokens, and answers the op nucleus by watching its own draw where it can.
  bool watched = false;
  // If this is set, its scenarios can have only these tables, whatever rows it takes otherwise.
  const std::vector<FixedTable>* tables = nullptr;

  const Range& range(Link link) const { return ranges.at(static_cast<std::size_t>(link)); }
  // Whether it can be asked to turn the link on, and whether it must be.
  bool offers(Link link) const;
  bool forces(Link link) const;
  // Whether it is sent a temperature of 0.
  bool may_be_greedy() const;
  // Only a chain can say that it has none. A range that keeps top-p off just hides it.
  bool has_top_p() const { return !chain || chain->has(Link::kTopP); }
  // The nearest sizes that it takes. Of two, the larger is chosen.
  std::size_t length_near(std::size_t wanted) const;
  std::size_t batch_size_near(std::size_t wanted) const;

  Dtype arithmetic_for(Dtype dtype) const {
    return arithmetic.value_or(dtype == Dtype::kF64 ? Dtype::kF64 : Dtype::kF32);
  }
  bool has_half_arithmetic() const {
    return arithmetic == Dtype::kF16 || arithmetic == Dtype::kBf16;
  }
  // The ops that take rows. Generation is defined on logits only.
  EnumSet<Op> row_ops() const;
  // Those, and the seeded ones if it takes scenarios, which show all that they would.
  EnumSet<Op> ops_in_effect() const;
  bool takes_scenarios() const { return ops.has(Op::kScenario); }
  bool takes_only_scenarios() const { return takes_scenarios() && row_ops().empty(); }
  // The ops that a batch may hold.
  EnumSet<Op> batch_ops() const;
  // Why nothing could be sent to such a subject, if that is so.
  std::optional<std::string> flaw() const;

  bool operator==(const Description&) const = default;
};

// Every op, form and feature of a sampler's contract, with doubles for top_p and the draws. That
// leaves out scenarios, which are an engine's.
Description whole_contract(std::string name);

// From Subject::answer, when a subject that had started can answer no more.
class SubjectLost : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// From Subject::answer, when the user interrupts its wait.
struct Interrupted {};

class Subject {
 public:
  virtual ~Subject() = default;
  virtual const Description& description() const = 0;
  virtual Reply answer(const Case& request) = 0;
  // Forgets all earlier calls. Returns false if this subject cannot be started afresh.
  virtual bool restart() = 0;
  // No more is coming, so it may exit in its own time.
  // Returns what went wrong as it did, if anything.
  virtual std::optional<std::string> finish() { return std::nullopt; }
  // How long it is likely to take over a request, by its pace so far.
  virtual double expected_seconds(const Case& /*request*/) const { return 0; }
  // While hurried, it gives up early on a slow answer.
  virtual void hurry(bool /*hurried*/) {}
};

std::vector<Reply> ask(Subject& subject, const Trial& trial);

struct Terms {
  Description subject;
  Level level = Level::kFaithful;
  Departures allowed;  // By the user, beyond those that the subject declares.
  std::optional<double> max_error;
  double least_tolerance = 0;

  Departures departures() const { return subject.departures | allowed; }
  bool allows_any_tie() const {
    return level == Level::kDistribution ||
           departures().has_any({Departure::kAnyTie, Departure::kUnstableTies});
  }
  // vLLM's bound is 1e-5, and SGLang's is 1e-6.
  bool may_take_for_greedy(const Settings& settings) const {
    return departures().has(Departure::kTinyTemperatureGreedy) && settings.temperature > 0 &&
           settings.temperature < 1e-5;
  }
  // The terms of a subject whose tokens can only be counted.
  Terms unwatched() const;
  bool has(Feature feature) const { return subject.features.has(feature); }
  bool operator==(const Terms&) const = default;
};

}  // namespace nucert::harness
