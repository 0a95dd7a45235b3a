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
enum class Feature { kMasks, kTemperature, kGreedy, kTopK, kValidation };
enum class Departure {
  kAnyTie,
  kTopPKeepsTies,
  kTopKKeepsTies,
  kStrictThreshold,
  kTemperatureLast,
  kJointTopK,
  kInPlace,
};
using Departures = EnumSet<Departure>;
// Bit d stands for Departures::from_bits(d).
using DepartureSets = std::bitset<std::size_t{2} << static_cast<int>(Departure::kInPlace)>;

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

  Dtype arithmetic_for(Dtype dtype) const {
    return arithmetic.value_or(dtype == Dtype::kF64 ? Dtype::kF64 : Dtype::kF32);
  }
  // The ops that take rows. Generation is defined on logits only.
  EnumSet<Op> row_ops() const;
  // The ops that a batch may hold.
  EnumSet<Op> batch_ops() const;
  // Why nothing could be sent to such a subject, if that is so.
  std::optional<std::string> flaw() const;

  bool operator==(const Description&) const = default;
};

// Every op, form and feature of the contract, with doubles for top_p and the draws.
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
  virtual void finish() {}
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
  bool has(Feature feature) const { return subject.features.has(feature); }
  bool operator==(const Terms&) const = default;
};

}  // namespace nucert::harness
