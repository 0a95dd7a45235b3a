// A mistake in one step, as a change to the question that the sampler answers.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "harness/diagnose/mistake.h"
#include "harness/diagnose/prober.h"
#include "harness/diagnose/variant.h"

namespace nucert::harness::diagnose {

class Experiment;

struct StepMistake {
  // Where it acts. The changes of several mistakes are applied in this order.
  enum class Stage { kTerms, kSettings, kRow, kThreshold, kEdge, kCut, kDraw };

  Cause cause;
  Stage stage;
  EnumSet<Link> links;  // It can show only where one of these is on. With none, on any request.
  std::function<Variants(Variant)> change;
  // The numbered probes on which it may show. By default, the everyday ones with its links on.
  std::function<Probe(std::size_t)> aim;
  // For a mistake at an edge, whose change permits an answer and does not foretell it: the
  // experiment that confirms it. That may also narrow the change, and fit the value.
  std::function<bool(Experiment&, StepMistake&)> confirm;
  bool in_logprobs = false;
};
using StepMistakes = std::vector<StepMistake>;

// The mistakes that one sampler makes together. With none, it is the plain sampler.
class Theory {
 public:
  explicit Theory(const Terms& terms) : terms_(&terms) {}

  Theory with(StepMistake mistake) const;
  const StepMistakes& mistakes() const { return mistakes_; }
  Variants variants(const Answer& answer) const;
  bool allows(const Answer& answer) const;

 private:
  const Terms* terms_;
  StepMistakes mistakes_;  // In the order of their stages.
};

// What a mistake at an edge is confirmed with.
class Experiment {
 public:
  enum class Result {
    kNotAsked,
    kRight,    // The mistakes that are already known allow the answer.
    kShows,    // They do only with this one.
    kRefutes,  // They do not even so.
  };

  Experiment(Prober& given, Theory known, const StepMistake& mistake, const Answer& failing)
      : prober(given),
        witness(failing),
        known_(std::move(known)),
        suspected_(known_.with(mistake)) {}

  Result run(const Probe& probe);
  const Answer& last() const { return last_; }
  // Whether the last answer is right for a top-k of this size, with no other cut.
  bool last_kept_just(std::size_t size) const;

  Prober& prober;
  const Answer& witness;       // A failure of the run that the mistake would explain.
  std::vector<Case> examples;  // The probes that showed it.

 private:
  Theory known_;
  Theory suspected_;
  Answer last_;
};

// Each list has the likelier of two mistakes that cannot be told apart first.
StepMistakes cut_mistakes();
StepMistakes draw_mistakes(const Prober& prober);
StepMistakes link_mistakes(const Prober& prober);
StepMistakes edge_mistakes(const Prober& prober);
StepMistakes refusal_mistakes(const Prober& prober);
StepMistakes arithmetic_mistakes(const Prober& prober);
// Parts of link_mistakes(), for the links that the prober's form can show.
void add_edit_mistakes(StepMistakes& mistakes, const Prober& prober, EnumSet<Link> offered);
void add_logprob_mistakes(StepMistakes& mistakes, const Chain& chain, EnumSet<Link> offered);

inline std::string text_of(Link link) { return std::string(name_of(link)); }
inline std::string type_text(Dtype type) {
  return type == Dtype::kBf16 ? "bfloat16" : type == Dtype::kF16 ? "float16" : "float32";
}

// Each of these measures a number on the subject, and gives the mistakes that would have it. The
// answers are those that no mistake explains yet.
using Fitter = StepMistakes (*)(Prober&, std::span<const Answer* const> unexplained);
std::span<const Fitter> fitters();

// A row of two falling logits, and the share of the first as the subject is sent them.
struct Pair {
  Pair(const Prober& prober, double gap);
  // The top_p above which the subject keeps both tokens, or the draw above which it takes the
  // second.
  std::optional<Range> flip(Prober& prober, Range range, double width, bool by_draw = false) const;
  Probe at(const Prober& prober, double point, bool by_draw = false) const;

  Values logits;
  double share;
};

// A change that edits its variant in place.
template <class Edit>
std::function<Variants(Variant)> editing(Edit edit) {
  return [edit = std::move(edit)](Variant variant) {
    edit(variant);
    return Variants{std::move(variant)};
  };
}

}  // namespace nucert::harness::diagnose
