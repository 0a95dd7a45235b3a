// What a subject said about one row, whichever op, loop or batch it came through.
#pragma once

#include <span>
#include <vector>

#include "harness/judge/assessment.h"

namespace nucert::harness::diagnose {

struct Answer {
  Case request;  // Its op is one of kOneRowOps.
  Reply reply;
  // An error in a cumulative probability that is overlooked here, so that a small mistake does not
  // hide a large one.
  double slack = 0;

  const Values& row() const { return request.rows.front(); }
  bool is_random() const { return request.seeded() || request.uniform_draws; }
};

// The steps of a request that is not a batch. Steps that ask the same thing make one answer.
std::vector<Answer> answers_to(const Case& request, const Reply& reply);

// Takes out the numbers that this check does not look at, so that each mistake is named alone.
void keep_only(Check check, Reply& reply);

// Adds the tokens of another answer to the same question.
void pool(Answer& answer, const Answer& more);

// The answers that a failure is about. There are none if its request is invalid.
std::vector<Answer> answers_behind(const Trial& trial, std::span<const Reply> replies,
                                   const Failure& failure);

}  // namespace nucert::harness::diagnose
