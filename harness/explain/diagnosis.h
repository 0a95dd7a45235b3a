// Names the mistakes behind a subject's failures, by experiment. A mistake is named only if the
// plain sampler with that mistake reproduces failures, and foretells the answers to new cases.
#pragma once

#include <deque>

#include "harness/deviations/theory.h"
#include "harness/explain/impact.h"

namespace nucert::harness::diagnose {

struct FailedTrial {
  Trial trial;
  std::vector<Reply> replies;
  std::vector<Failure> failures;
};

struct Named {
  Cause cause;
  std::vector<Trial> examples;  // New cases that showed it, the most believable first.
  std::vector<Cause> forms;     // Each way in which it was seen to be made.
};

class Diagnosis {
 public:
  // The arguments must outlive this. It stops asking after so many seconds, or so many crashes.
  Diagnosis(Subject& subject, const Terms& terms, const PropertyTable& properties, double seconds,
            int crashes);

  // Looks for the mistakes behind those of these failures that none explains yet. What it has
  // confirmed stands if the subject throws.
  void study(std::span<const FailedTrial> failed);

  const std::deque<Named>& named() const { return named_; }
  // The fewest of named() that together reproduce the failure, by index. Empty if none do.
  std::vector<std::size_t> explain(const Seen& seen) const;
  // For a mistake that turns out to depend on earlier calls. It explains nothing from now on.
  void withdraw(std::size_t index);

  // What one of named() does to the subject's answers on these real rows, or with no index, what no
  // known mistake explains. The example failed this check.
  Impact impact(std::optional<std::size_t> index, const Case& example, Check check,
                std::span<const Values> rows);

 private:
  void name(const Deviation& mistake, std::vector<Trial> examples);
  std::size_t index_of(const Cause& cause) const;
  Form form_of(const Case& request) const;
  // The confirmed mistakes but for those under this index.
  Theory theory_without(std::optional<std::size_t> index) const;
  void study_requests(Deviation::Stage stage, std::vector<Seen>& unexplained);
  void study_steps(std::vector<Seen>& unexplained);

  Budgeted subject_;
  const Terms& terms_;
  const PropertyTable& properties_;
  std::deque<Named> named_;
  Theory confirmed_;
};

}  // namespace nucert::harness::diagnose
