// Makes one finding's counterexample small, and sure to fail again.
#pragma once

#include "certify/explain/findings.h"
#include "certify/run/charges.h"

#include "harness/shrink/shrink.h"

namespace nucert::harness {

// Whether a failure is the one that is being pursued, and no other.
using IsWanted = std::function<bool(const Seen&)>;

// A finding is improved in place, so an interruption loses nothing.
class Reproducer {
 public:
  Reproducer(const Inquiry& inquiry, bool cut_short);

  // For a failure whose cause is known. The finding takes the first of these trials that shows it.
  // Returns false if none does on a fresh subject.
  bool demonstrate(Finding& finding, const std::vector<Trial>& trials, const IsWanted& wanted,
                   ShrinkBudget budget);

  // For any other. It may turn out to be flaky, or to depend on earlier calls.
  void pursue(Finding& finding, const Charge& charge, Properties other_charges,
              const IsWanted& wanted);

 private:
  enum class Start { kAsItIs, kAfreshIfCheap, kAfresh };

  std::optional<Failure> show(const Trial& trial, Start start);
  double seconds_for(const Trial& trial) const;
  int failures_in_reruns(const Trial& trial, int reruns);
  bool shrink_with(Finding& finding, Start each, Start last, ShrinkBudget budget);
  bool is_long(const Trial& trial) const;
  void take_shorter_from_plan(Finding& finding);
  bool shrink_finding(Finding& finding, Properties suspects);
  void shrink_history(Finding& finding);
  bool find_history(Finding& finding, const Occurrence& occurrence);
  void make_reliable(Finding& finding);

  const Inquiry& inquiry_;
  Subject& subject_;
  const Terms& terms_;
  std::uint64_t unsent_to_search_;
  IsWanted wanted_;
  Reply::Kind symptom_{};
  bool last_only_ = false;
  std::vector<Reply> replies_;        // To the last trial.
  std::optional<Property> unstable_;  // Explains whatever else fails to recur.
};

}  // namespace nucert::harness
