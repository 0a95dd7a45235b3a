// Names the mistakes behind a subject's failures, by experiment. A mistake is named only if the
// plain sampler with that mistake reproduces failures, and foretells the answers to new cases.
#pragma once

#include <deque>

#include "harness/diagnose/request_mistake.h"
#include "harness/diagnose/step_mistake.h"

namespace nucert::harness::diagnose {

struct FailedTrial {
  Trial trial;
  std::vector<Reply> replies;
  std::vector<Failure> failures;
};

struct Named {
  Cause cause;
  std::vector<Trial> examples;  // New cases that showed it, the most believable first.
  bool in_one_step = false;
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

  // What one of named() does to these real rows, or with no index, what no known mistake explains.
  Impact impact(std::optional<std::size_t> index, const Case& example, bool in_logprobs,
                std::span<const Values> rows);

 private:
  template <class Kind>
  struct Confirmed {
    Kind mistake;
    std::size_t index;  // In named_.
  };

  std::size_t name(const Cause& cause, std::vector<Trial> examples, bool in_one_step);
  Form form_of(const Case& request) const;
  Theory theory_of(std::uint64_t members) const;
  std::vector<std::size_t> explain_steps(const Seen& seen) const;
  void study_requests(RequestMistakes candidates, std::vector<Confirmed<RequestMistake>>& confirmed,
                      std::vector<Seen>& unexplained);
  void study_steps(std::vector<Seen>& unexplained);

  Budgeted subject_;
  const Terms& terms_;
  const PropertyTable& properties_;
  Passes passes_;
  std::deque<Named> named_;
  std::vector<Confirmed<RequestMistake>> before_steps_;
  std::vector<Confirmed<StepMistake>> steps_;
  std::vector<Confirmed<RequestMistake>> after_steps_;
};

}  // namespace nucert::harness::diagnose
