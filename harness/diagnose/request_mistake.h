// A mistake that lies outside any one step: in a loop, in a batch, in seeding, or in what the
// adapter sees.
#pragma once

#include <functional>

#include "harness/diagnose/mistake.h"
#include "harness/diagnose/prober.h"

namespace nucert::harness::diagnose {

// One failure, with what was sent and what came back.
struct Seen {
  const Trial& trial;
  std::span<const Reply> replies;
  const Failure& failure;

  const Case& request() const { return trial[failure.case_index]; }
  const Reply& reply() const { return replies[failure.case_index]; }
  // The request, or the row of the batch, that failed.
  const Case& member() const {
    return request().members()[request().op == Op::kBatch ? failure.row_index : 0];
  }
};

// Whether a reply is right, but for the mistakes in single steps that are already known.
using Passes = std::function<bool(const Case&, const Reply&)>;

// What such a mistake is confirmed with. The prober has the form of the failure.
struct Bench {
  Budgeted& subject;
  Prober& prober;
  const Passes& passes;
  std::vector<Trial> examples;
};

struct RequestMistake {
  Cause cause;
  std::function<bool(const Seen&, const Passes&)> explains;
  // Empty if the failure is itself the proof.
  std::function<bool(Bench&)> confirm;
};
using RequestMistakes = std::vector<RequestMistake>;

// These hold whatever the steps do, so they are looked for first.
RequestMistakes observed_mistakes(const Terms& terms, const PropertyTable& properties);
RequestMistakes seed_mistakes();
// These come after the mistakes in single steps.
RequestMistakes loop_mistakes();
RequestMistakes batch_mistakes(const Terms& terms);

// An invalid request was answered, or else it stopped the subject.
RequestMistake accepting_invalid_input(bool in_batch, bool answered);

// A mistake under which the reply is right for another request. `rewrite` makes that request, and
// returns false if the mistake could not have given the reply. The numbered probes confirm it.
RequestMistake rewriting(Cause cause, const std::function<bool(Case&, Reply&)>& rewrite,
                         const std::function<std::optional<Case>(Prober&, std::size_t)>& probe);

}  // namespace nucert::harness::diagnose
