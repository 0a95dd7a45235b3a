// Where the checks of one trial put what they find.
#pragma once

#include "harness/judge/assessment.h"

namespace nucert::harness {

// Where in a trial a request that is not a batch stands, and what it got.
struct Exchange {
  const Case* request;
  const Reply* reply;
  std::size_t case_index;
  std::optional<std::size_t> batch_row;
};

class TrialRecord {
 public:
  TrialRecord(const Terms& trial_terms, const PropertyTable& properties)
      : terms(trial_terms), properties_(properties) {}

  TrialRecord blank() const { return {terms, properties_}; }

  void pass(const Pass& passed) { properties_.credit(passed, result.reached); }
  // For a statistical check: this many draws stand behind it.
  void pass(Check check, std::size_t draws) {
    Properties tested;
    properties_.credit({check}, tested);
    result.reached |= tested;
    for (const Property property : tested.members())
      result.draws.at(static_cast<std::size_t>(property)) += draws;
  }

  Miss miss(Check check, const Exchange& at) const {
    return {check, *at.request, terms, at.reply->kind, at.batch_row.has_value()};
  }
  Failure& fail(const Miss& missed, const Exchange& at, std::string allowed, std::string got) {
    if (at.batch_row && at.reply->kind == Reply::Kind::kAnswer)
      allowed = "in row " + std::to_string(*at.batch_row) + " of the batch, " + allowed;
    result.failures.push_back({.suspects = properties_.suspects_of(missed),
                               .symptom = missed.symptom,
                               .case_index = at.case_index,
                               .allowed = std::move(allowed),
                               .got = std::move(got),
                               .row_index = at.batch_row.value_or(missed.loop_step)});
    return result.failures.back();
  }

  const Terms& terms;
  Assessment result;

 private:
  const PropertyTable& properties_;
};

}  // namespace nucert::harness
