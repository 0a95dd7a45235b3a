// The table of deviations. Each has one entry, in the file for its kind. An entry is all that a new
// one needs: its ID, its waiver and its diagnosis follow from it.
#pragma once

#include <span>

#include "harness/deviations/experiment.h"

namespace nucert::harness::diagnose {

// Those in one step that this form can show, but for any that has a number to fit. Of two that
// cannot be told apart, the likelier comes first.
Deviations step_deviations(const Form& form);
// Those that are not in a step, in the order in which they are looked for.
Deviations request_deviations(const Terms& terms, const PropertyTable& properties);
// Those that have a number, for each that can have this one.
Deviations fitted_deviations(double value, const Form& form);
// Every deviation that a subject could show, with these numbers for those that need one.
Deviations all_deviations(const Terms& terms, const PropertyTable& properties,
                          std::span<const double> values);

// Each of these measures a number on the subject, and gives the deviations that would have it. The
// answers are those that none explains yet.
using Fitter = Deviations (*)(Prober&, std::span<const Answer* const> unexplained);
std::span<const Fitter> fitters();

// The parts of the table.
Deviations cut_mistakes();
Deviations draw_mistakes(const Form& form);
Deviations link_mistakes(const Form& form);
Deviations edge_mistakes(const Form& form);
Deviations refusal_mistakes(const Form& form);
Deviations arithmetic_mistakes(const Form& form);
Deviations observed_mistakes(const Terms& terms, const PropertyTable& properties);
Deviations value_mistakes(const Terms& terms);
Deviations seed_mistakes();
Deviations loop_mistakes();
Deviations batch_mistakes(const Terms& terms);
// Parts of link_mistakes(), for the links that the form can show.
void add_edit_mistakes(Deviations& mistakes, const Form& form, EnumSet<Link> offered);
void add_logprob_mistakes(Deviations& mistakes, const Chain& chain, EnumSet<Link> offered);
// These links take each other's places in the chain.
Deviation reordering(Cause cause, const std::vector<Link>& order);
// An invalid request was answered, or else it stopped the subject.
Deviation accepting_invalid_input(bool in_batch, bool answered);
// It has shown at a top_p as large as this.
Deviation empty_nucleus(double largest_top_p);

// A deviation under which the reply is right for another request. `rewrite` makes that request, and
// returns false if the deviation could not have given the reply. The numbered probes confirm it.
Deviation rewriting(Cause cause, const std::function<bool(Case&, Reply&)>& rewrite,
                    const std::function<std::optional<Case>(Prober&, std::size_t)>& probe);

inline std::string text_of(Link link) { return std::string(name_of(link)); }
inline std::string type_text(Dtype type) {
  return type == Dtype::kBf16 ? "bfloat16" : type == Dtype::kF16 ? "float16" : "float32";
}

}  // namespace nucert::harness::diagnose
