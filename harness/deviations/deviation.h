// A deviation is a named change to what the plain sampler does. A user may waive one, and then a
// reply is excused if it is right for a sampler that deviates so. A diagnosis fits them to failures
// afterwards, and calls them mistakes. Both ask the same question of them, in theory.h.
#pragma once

#include <functional>
#include <vector>

#include "harness/deviations/cause.h"
#include "harness/deviations/prober.h"
#include "harness/deviations/variant.h"

namespace nucert::harness::diagnose {

class Experiment;  // harness/deviations/experiment.h
struct Bench;

// Whether a reply is right, but for the deviations in single steps that are already known.
using Passes = std::function<bool(const Case&, const Reply&)>;

struct Deviation {
  // Where it acts. Several are applied in this order.
  enum class Stage {
    kApart,  // It shows whatever the steps do: in what an adapter sees, or in seeding.
    kTerms,
    kSettings,
    kRow,
    kThreshold,
    kEdge,
    kCut,
    kDraw,
    kRequest,  // In how a loop or a batch puts its steps together.
  };

  Cause cause;
  Stage stage;

  // For a deviation in one step.
  EnumSet<Link> links;  // It can show only where one of these is on. With none, on any request.
  std::function<Variants(Variant)> change;
  // The numbered probes on which it may show. By default, the everyday ones with its links on.
  std::function<Probe(std::size_t)> aim;
  // At an edge, where the change permits an answer and does not foretell it: the experiment that
  // confirms it. That may also fit its value.
  std::function<bool(Experiment&, Deviation&)> confirm;
  bool in_logprobs = false;

  // For any other: whether it would give a failure, and the experiment that confirms it. That is
  // empty if the failure is itself the proof.
  std::function<bool(const Seen&, const Passes&)> explains;
  std::function<bool(Bench&)> confirm_on_bench;

  bool in_one_step() const { return change != nullptr; }
};
using Deviations = std::vector<Deviation>;

// A change that edits its variant in place.
template <class Edit>
std::function<Variants(Variant)> editing(Edit edit) {
  return [edit = std::move(edit)](Variant variant) {
    edit(variant);
    return Variants{std::move(variant)};
  };
}

// One that is not in a step.
inline Deviation beyond_steps(Deviation::Stage stage, Cause cause,
                              std::function<bool(const Seen&, const Passes&)> explains,
                              std::function<bool(Bench&)> confirm = nullptr) {
  return {.cause = std::move(cause),
          .stage = stage,
          .explains = std::move(explains),
          .confirm_on_bench = std::move(confirm)};
}

}  // namespace nucert::harness::diagnose
