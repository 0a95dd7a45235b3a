// Each token of a scenario as the answer to a seeded request on one row, so that the judge of rows
// applies to it.
#pragma once

#include <deque>
#include <map>

#include "harness/model/case.h"

namespace nucert::harness {

// The request on one row that stands for the position after this output. Its seed is left at 0.
Case step_after(const Case& scenario, const ScenarioRequest& request, std::span<const Id> output);

// Tokens that were all drawn from one distribution.
struct Pool {
  Case question;
  Reply answer;
  std::size_t request;  // The first that gave any.
};

// Sorts a scenario's tokens by the distribution that each came from. If the laws hold, those of a
// pool are independent draws: whether a position joins a pool depends only on what came before it.
// So a pool has a length that depends on chance, and a test of it must allow for every length.
class Pools {
 public:
  // Tokens end at the first that is outside the row.
  Pools(const Case& scenario, const Reply& reply);

  const std::deque<Pool>& all() const { return pools_; }

 private:
  void add_request(const Case& scenario, std::size_t index, const Reply& reply);

  std::deque<Pool> pools_;
  // Those that gather the few tokens of many requests, by their row and history.
  std::multimap<std::pair<Values, std::vector<Id>>, Pool*> gathered_;
};

}  // namespace nucert::harness
