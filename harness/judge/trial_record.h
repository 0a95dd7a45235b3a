// Where the checks of one trial put what they find.
#pragma once

#include <algorithm>

#include "harness/judge/assessment.h"
#include "harness/model/story.h"
#include "harness/model/text.h"

namespace nucert::harness {

// Where in a trial a request that is not a batch stands, and what it got.
struct Exchange {
  const Case* request;
  const Reply* reply;
  std::size_t case_index;
  std::optional<std::size_t> batch_row;
  bool excused = false;  // Its answer is wrong, in a way that is waived.
  const InScenario* in_scenario = nullptr;
};

inline std::string place_text(const InScenario& place) {
  const std::string name = request_name(place.request);
  if (!place.is_one_token) return "from " + name;
  return place.earlier.empty() ? "as " + name + "'s first token"
                               : "from " + name + " after " + list_text(place.earlier);
}

class TrialRecord {
 public:
  using ExcuseFor = std::function<Excuse(const Failure&)>;

  TrialRecord(const Terms& trial_terms, const PropertyTable& properties, ExcuseFor excuse_for = {})
      : terms(trial_terms), properties_(properties), excuse_for_(std::move(excuse_for)) {}

  // One with nothing in it, which excuses nothing.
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
    return {check, *at.request, terms, at.reply->kind, at.batch_row.has_value(), at.in_scenario};
  }
  Failure failure(const Miss& missed, const Exchange& at, std::string allowed,
                  std::string got) const {
    if (at.batch_row && at.reply->kind == Reply::Kind::kAnswer)
      allowed = "in row " + std::to_string(*at.batch_row) + " of the batch, " + allowed;
    const InScenario* const place = at.in_scenario;
    if (place != nullptr && at.reply->kind == Reply::Kind::kAnswer && missed.check != Check::kReply)
      allowed = place_text(*place) + ", " + allowed;
    return {
        .suspects = properties_.suspects_of(missed),
        .symptom = missed.symptom,
        .case_index = at.case_index,
        .allowed = std::move(allowed),
        .got = std::move(got),
        .row_index = place != nullptr ? place->request : at.batch_row.value_or(missed.loop_step),
        .token_index = place != nullptr && place->is_one_token
                           ? std::optional(place->earlier.size())
                           : std::nullopt,
        .check = missed.check};
  }
  // Records a failure, and returns how it is excused.
  Excuse::Kind add(Failure failure) {
    if (excuse_for_) failure.excuse = excuse_for_(failure);
    const Excuse::Kind kind = failure.excuse.kind;
    (kind == Excuse::Kind::kNone ? result.failures : result.excused).push_back(std::move(failure));
    return kind;
  }

  // Whether a failure stands, other than one that an adapter saw beside the answer.
  bool has_wrong_answer() const {
    return std::ranges::any_of(result.failures,
                               [](const Failure& one) { return !kObservations.has(one.check); });
  }

  const Terms& terms;
  Assessment result;

 private:
  const PropertyTable& properties_;
  ExcuseFor excuse_for_;
};

}  // namespace nucert::harness
