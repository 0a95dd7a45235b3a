// The deviations that one sampler has together, and what it would answer. With none, it is the
// plain sampler.
#pragma once

#include "harness/deviations/deviation.h"

namespace nucert::harness::diagnose {

class Theory {
 public:
  // The terms must outlive this. A reply passes even if it breaks the waived properties.
  explicit Theory(const Terms& terms, Stakes stakes = Stakes::kName, Properties waived = {})
      : terms_(&terms), stakes_(stakes), waived_(waived) {}

  void add(Deviation deviation) { members_.push_back(std::move(deviation)); }
  Theory with(Deviation deviation) const;
  const Deviations& members() const { return members_; }

  // The questions that a sampler with all of them would answer, and whether it could answer so.
  Variants variants(const Answer& answer) const { return variants_under(in_steps(), answer); }
  bool allows(const Answer& answer) const { return allows_under(in_steps(), answer); }

  // The fewest members that together reproduce the failure. It is empty if none do. Nothing is
  // asked of the subject, so this depends only on what was seen.
  std::vector<const Deviation*> explain(const Seen& seen, const PropertyTable& properties) const;
  // It points to this theory, and to the properties.
  Passes passes(const PropertyTable& properties) const;

 private:
  using Some = std::vector<const Deviation*>;

  Some in_steps() const;
  Variants variants_under(const Some& some, const Answer& answer) const;
  bool allows_under(const Some& some, const Answer& answer) const;
  Some explain_by_stage(Deviation::Stage stage, const Seen& seen, const Passes& passes) const;
  Some explain_steps(const Seen& seen) const;

  const Terms* terms_;
  Stakes stakes_;
  Properties waived_;
  Deviations members_;
};

// The answers behind a failure that are wrong in themselves. There are none if it lies elsewhere.
std::vector<Answer> wrong_steps(const Seen& seen, const Terms& terms,
                                Stakes stakes = Stakes::kName);

}  // namespace nucert::harness::diagnose
